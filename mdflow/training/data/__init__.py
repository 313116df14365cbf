"""Training data: making frames, labelling them, and reading and checking data sets."""
