"""Read, clean, split, index and generate ratings."""
