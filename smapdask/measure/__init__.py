"""What is measured of labels, as passes over blocks."""
