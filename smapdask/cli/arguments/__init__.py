"""The arguments of each command. They import nothing heavy, so that `--help` is quick."""
