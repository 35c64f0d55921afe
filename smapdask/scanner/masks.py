"""Masks that are fitted to a scan. A new kind is one function and one line in `MASKS`."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any, NamedTuple

from smapdask.config.options import Options
from smapdask.runtime.runner import Runner
from smapdask.scanner import holder
from smapdask.scanner.scan import Scan
from smapdask.volume import Volume

if TYPE_CHECKING:
    from smapdask.fit.sample import EncodedSample

OUTLINE = "outline"  # the kind that is sought when no mask is given
# The mask and its findings, or None if the scan needs none. The mask's array is a dataclass.
Found = tuple[Volume, dict[str, Any]] | None


class MaskKind(NamedTuple):
    """How a mask is found, and for each finding its line in a list and its words in the methods."""

    find: Callable[[Runner, Scan, "EncodedSample", Options], Found]
    wording: dict[str, tuple[str, str]]


MASKS = {"cylinder": MaskKind(holder.find_core, holder.WORDING)}
