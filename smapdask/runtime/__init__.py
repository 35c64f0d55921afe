"""Blocks and halos, execution, progress and scratch storage."""
