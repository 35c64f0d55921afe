"""Finds a data bar by its looks: lettering on a plain strip that ends in a straight edge."""

import numpy as np

TALLEST = 0.25  # of the image
FEWEST_ROWS = 5  # no lettering is lower
TOLERANCES = (0.0, 0.06)  # of the image's range of greys; the second is for JPEG's ripples
LEAST_PLAIN = 0.85  # the share of the bar's first row that is its background
LEAST_BACKGROUND = 0.2  # the same for a row of lettering
LEAST_DROP = 0.5  # from that share to the one in the image beside it
LEAST_INK = 0.003  # of the bar; a strip without lettering is padding, or air
FEWEST_STROKES = 5  # that some row must cross, as in the shortest label of a scale bar


def bar_rows(strip: np.ndarray) -> int:
    """How many of the first rows of a `strip` (y, x) along the image's edge are a data bar."""
    if len(strip) <= FEWEST_ROWS + 2 or not np.isfinite(strip).all():
        return 0
    strip = strip.astype(np.float64)
    span = np.ptp(np.quantile(strip, [0.001, 0.999]))
    background = np.median(strip[1:FEWEST_ROWS])
    for tolerance in span * np.array(TOLERANCES):
        plain = (np.abs(strip - background) <= tolerance).mean(axis=1)
        # A ruled line of any grey may frame the bar.
        ruled = (np.abs(strip - np.median(strip, axis=1, keepdims=True)) <= tolerance / 4).mean(1)
        plain[ruled > 0.95] = 1
        beside = np.maximum(plain[1:-1], plain[2:])
        is_edge = (plain[:-2] >= LEAST_PLAIN) & (plain[:-2] - beside >= LEAST_DROP)
        is_edge &= np.minimum.accumulate(plain[:-2]) >= LEAST_BACKGROUND
        rows = int(np.flatnonzero(is_edge).max(initial=-1)) + 1
        if rows >= FEWEST_ROWS and _is_lettered(np.abs(strip[:rows] - background), span):
            return rows
    return 0


def _is_lettered(offsets: np.ndarray, span: float) -> bool:
    ink = offsets > span / 2
    strokes = (ink[:, 1:] & ~ink[:, :-1]).sum(axis=1)
    # Particles on a black ground are as bright, but less than half of their cores are edge.
    core = ink[1:-1, 1:-1] & ink[:-2, :-2] & ink[2:, 2:] & ink[:-2, 2:] & ink[2:, :-2]
    is_thin = core.sum() < 0.6 * ink.sum()
    return bool(ink.mean() >= LEAST_INK and strokes.max() >= FEWEST_STROKES and is_thin)
