"""The channel's number in a file's name, as microscopes and Fiji write it."""

import re
from collections import defaultdict

# scan_ch00_z012.tif, C1-scan.tif, img_channel001.tif, scan_w2.tif
CHANNEL = re.compile(r"(?<![a-z])(c|w|ch|chan|channel)[-_ ]?([0-9]{1,3})(?![0-9])", re.IGNORECASE)
# Where a channel would be one file, more than these are likelier to be slices: c1.tif to c9.tif.
MOST_BY_LETTER, MOST_BY_WORD = 4, 16


def by_channel(names: list[str]) -> list[list[str]]:
    """The names of each channel in rising order, or nothing if they show only one."""
    marks = [list(CHANNEL.finditer(name)) for name in names]
    for column in zip(*marks, strict=False):
        groups = defaultdict(list)
        for name, mark in zip(names, column, strict=True):
            groups[int(mark[2])].append(name)
        most = MOST_BY_LETTER if len(column[0][1]) == 1 else MOST_BY_WORD
        if len(groups) > 1 and not len(names) == len(groups) > most:
            return [groups[number] for number in sorted(groups)]
    return []
