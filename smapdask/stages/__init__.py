"""The algorithms, as passes over blocks."""
