"""Line charts as inline SVG."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from markupsafe import Markup

WIDTH, HEIGHT = 520, 270
LEFT, RIGHT, TOP, BOTTOM = 62, WIDTH - 16, 10, HEIGHT - 42
INK = "#39424e"


class Curve(NamedTuple):
    """`style` is a CSS class: line, dashed, area, or dots. NaN breaks the curve."""

    x: np.ndarray
    y: np.ndarray
    colour: str = INK
    style: str = "line"


class Axis(NamedTuple):
    title: str
    low: float
    high: float
    is_whole: bool = False
    is_log: bool = False

    @property
    def span(self) -> float:
        return (self.high - self.low) or 1.0

    def ticks(self) -> list[tuple[float, str]]:
        step = max(round_below(self.span / 3.5), self.is_whole or self.is_log)
        steps = range(math.ceil(self.low / step - 1e-9), math.floor(self.high / step + 1e-9) + 1)
        return [(n * step, self._text(n * step)) for n in steps]

    def _text(self, value: float) -> str:
        return f"{10.0**value:g}" if self.is_log else f"{value:.8g}"


def round_below(value: float) -> float:
    """The largest of 1, 2, 5, 10, 20 and so on, or their tenths, that is at most `value`."""
    power = 10.0 ** math.floor(math.log10(value))
    return power * (5 if value >= 5 * power else 2 if value >= 2 * power else 1)


def chart(across: Axis, up: Axis, curves: Sequence[Curve]) -> Markup:
    def right(x: np.ndarray | float) -> np.ndarray:
        return LEFT + (RIGHT - LEFT) * np.clip((x - across.low) / across.span, 0, 1)

    def down(y: np.ndarray | float) -> np.ndarray:
        return BOTTOM - (BOTTOM - TOP) * np.clip((y - up.low) / up.span, 0, 1)

    parts = []
    for value, text in up.ticks():
        parts.append(f'<path class="grid" d="M{LEFT} {down(value):.1f}H{RIGHT}"/>')
        parts.append(f'<text class="up" x="{LEFT - 7}" y="{down(value) + 4:.1f}">{text}</text>')
    for value, text in across.ticks():
        parts.append(f'<path class="axis" d="M{right(value):.1f} {BOTTOM}v4"/>')
        parts.append(f'<text x="{right(value):.1f}" y="{BOTTOM + 18}">{text}</text>')
    for x, y, colour, style in curves:
        path = _path(right(x), down(y), style)
        parts.append(f'<path class="{style}" color="{colour}" d="{path}"/>')
    return Markup(
        f'<svg viewBox="0 0 {WIDTH} {HEIGHT}" role="img" aria-label="{{up}} against {{across}}">'
        f'{{parts}}<path class="axis" d="M{LEFT} {BOTTOM}H{RIGHT}"/>'
        f'<text x="{(LEFT + RIGHT) / 2}" y="{HEIGHT - 4}">{{across}}</text>'
        f'<text transform="rotate(-90)" x="{-(TOP + BOTTOM) / 2}" y="12">{{up}}</text></svg>'
    ).format(up=up.title, across=across.title, parts=Markup("".join(parts)))


def _path(x: np.ndarray, y: np.ndarray, style: str) -> str:
    is_drawn = ~np.isnan(y)
    starts = np.append(True, ~is_drawn[:-1]) | style.startswith("dots")
    points = zip(starts[is_drawn].tolist(), x[is_drawn].tolist(), y[is_drawn].tolist(), strict=True)
    path = "".join(f"M{a:.1f} {b:.1f}h0" if new else f"L{a:.1f} {b:.1f}" for new, a, b in points)
    return f"{path}V{BOTTOM}H{x[0]:.1f}Z" if style == "area" else path
