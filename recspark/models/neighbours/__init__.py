"""Models that judge by similar users or similar items."""
