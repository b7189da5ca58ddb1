"""What follows from a judge's metrics: biases, leaderboards, breakdowns and the gate."""
