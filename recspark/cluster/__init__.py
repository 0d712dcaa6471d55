"""Models that train across the cluster."""
