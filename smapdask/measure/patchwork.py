"""Arrays that blocks fill piece by piece, in any order."""

from collections.abc import Hashable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np


class Piece(NamedTuple):
    """Integers, and where they start in their array."""

    start: tuple[int, ...]
    values: np.ndarray

    @property
    def stop(self) -> np.ndarray:
        return np.add(self.start, self.values.shape)

    def joined(self, other: Piece) -> Piece:
        """The sum of both, in the box around them."""
        start = np.minimum(self.start, other.start)
        values = np.zeros(np.maximum(self.stop, other.stop) - start, self.values.dtype)
        for piece in (self, other):
            values[*map(slice, piece.start - start, piece.stop - start)] += piece.values
        return Piece(tuple(start.tolist()), values)


@dataclass(frozen=True)
class Patchwork:
    """A piece for each array. Adding a block copies only the arrays that it touches."""

    pieces: dict[Hashable, Piece]

    def __add__(self, other: Patchwork) -> Patchwork:
        shared = self.pieces.keys() & other.pieces.keys()
        joined = {key: self.pieces[key].joined(other.pieces[key]) for key in shared}
        return Patchwork(self.pieces | other.pieces | joined)

    def __iadd__(self, other: Patchwork) -> Patchwork:
        """In place where a piece has room, since a flaw's sums can take many megabytes."""
        for key, piece in other.pieces.items():
            own = self.pieces.get(key)
            if own and min(*np.subtract(piece.start, own.start), *(own.stop - piece.stop)) >= 0:
                first = np.subtract(piece.start, own.start)
                own.values[*map(slice, first, first + piece.values.shape)] += piece.values
            else:
                self.pieces[key] = own.joined(piece) if own else piece
        return self
