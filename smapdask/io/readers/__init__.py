"""One module a format. `open_path(path, options)` gives all its time points and channels."""
