"""Where results go: Delta tables, CSV, MLflow, a catalog and the leaderboard."""
