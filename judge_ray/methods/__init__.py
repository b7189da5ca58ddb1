"""Calibrators on plain arrays, and the policies that `apply` builds from them. No Ray, torch or Hydra."""
