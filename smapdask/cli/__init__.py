"""The `smapdask` command."""
