"""Files in and out: one module a format, and one table of formats in `formats`."""
