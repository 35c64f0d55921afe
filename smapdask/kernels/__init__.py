"""Numba kernels on plain arrays. They know nothing of Dask or files.

Zero means "no data" throughout: as a grey code, as a cost and as a label.
"""
