"""Models that train inside one task. Nothing here needs Spark."""
