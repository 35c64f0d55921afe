"""Options, and the YAML files that people type."""
