import numpy as np


def table_of(measurement):
    return np.genfromtxt(measurement.table, delimiter=",", names=True, dtype=None, ndmin=1)
