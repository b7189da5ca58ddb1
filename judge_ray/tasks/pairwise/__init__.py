"""The judge chooses the better of two responses."""
