"""Flaws of a scan that are found on the sample, and corrected block by block."""
