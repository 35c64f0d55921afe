"""From a sample of a scan to a `Model`. Nothing here writes a volume."""
