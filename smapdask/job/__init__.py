"""The order of the work, the memory plan, resuming and publishing."""
