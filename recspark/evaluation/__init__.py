"""Top-k, the fallback and the metrics. Nothing here needs Spark."""
