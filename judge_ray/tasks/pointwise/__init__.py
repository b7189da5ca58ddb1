"""The judge gives one response a score."""
