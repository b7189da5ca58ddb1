"""Log-probabilities in; judgments, calibrators and metrics out. Needs no model."""
