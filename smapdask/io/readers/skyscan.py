"""The log that Bruker SkyScan's NRecon writes beside its slices."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from smapdask.config.read_options import ReadOptions
from smapdask.errors import InputError
from smapdask.io.kinds import format_by_suffix
from smapdask.io.readers.text_headers import Section, sections_of
from smapdask.io.units import Ruler, measured
from smapdask.volume import Volume

PREFIX = "Filename Prefix"
PIXEL_SIZE = "Pixel Size (um)"  # other sections have the camera's, under longer keys
PROJECTIONS = "By {}, these are projections: open the folder of reconstructed slices instead."


@dataclass(frozen=True)
class Log:
    """One log, by the titles of its sections."""

    path: Path
    sections: dict[str, Section]

    def section(self, title: str) -> Section:
        return self.sections.get(title.lower()) or Section(self.path, "", title, {})

    @property
    def is_of_slices(self) -> bool:
        return "reconstruction" in self.sections or _is_named_as_nrecons(self.path)

    def names_slice(self, name: str) -> bool:
        prefixes = self.path.stem, self.section("FileNameConvention").text(PREFIX, self.path.stem)
        is_named = any(_is_numbered(name, prefix) for prefix in prefixes)
        return self.is_of_slices and is_named and not self.names_projection(name)

    def names_projection(self, name: str) -> bool:
        prefix = self.section("Acquisition").text(PREFIX, "")
        is_for_both = prefix == self.section("FileNameConvention").text(PREFIX, "")
        if not prefix or format_by_suffix(name) != "tiff" or (is_for_both and self.is_of_slices):
            return False
        return _is_numbered(name, prefix)


def logs_among(folder: Path, names: Sequence[str], options: ReadOptions) -> list[Log]:
    """Other programs' logs are passed over, whatever is in them."""
    logs = []
    for path in (folder / name for name in sorted(names) if name.lower().endswith(".log")):
        is_expected = _is_named_as_nrecons(path) and any(_is_numbered(n, path.stem) for n in names)
        try:
            log = Log(path, {each.title: each for each in sections_of(path)})
        except InputError:
            if is_expected and not options.spacing:
                raise
            continue
        makers = str([log.section(title).fields for title in ("System", "Reconstruction")]).lower()
        is_skyscans = "skyscan" in makers or "nrecon" in makers
        has_size = "pixelsize(um)" in log.section("Reconstruction").fields
        if is_skyscans or has_size or (is_expected and not path.stat().st_size):
            logs.append(log)
    return logs


def described(
    volume: Volume, logs: list[Log], name: str, step: int, options: ReadOptions
) -> Volume:
    """With the voxel size of the slices' log. `step` is between the slices' numbers."""
    own = [log for log in logs if log.names_slice(name)]
    if not own and (taken := [log for log in logs if log.names_projection(name)]):
        return replace(volume, notes=(*volume.notes, PROJECTIONS.format(taken[0].path.name)))
    own = own or [log for log in logs if log.is_of_slices]  # the slices were renamed
    own = [log for log in own if _is_numbered(name, log.path.stem)] or own
    if not own or volume.spacing or (options.spacing and options.unit):
        return volume
    try:
        facts, *others = (log.section("Reconstruction") for log in own)
        (size,) = facts.lengths(PIXEL_SIZE, 1)
        for other in others:
            if other.lengths(PIXEL_SIZE, 1) != [size]:
                raise InputError(f"{facts.path} and {other.path.name} differ in {PIXEL_SIZE}")
        (kept,) = facts.wholes("Section to Section Step", 1, "1")
        notes = _doubts(volume, facts, max(step // max(kept, 1), 1))
    except InputError as error:
        if options.spacing:
            return volume
        raise InputError(f"{error}: mend it, or pass --spacing and --unit") from error
    steps = size * max(kept, step), size, size
    rulers = {axis: Ruler(length, "um") for axis, length in zip("zyx", steps, strict=True)}
    volume = replace(volume, sources=(*volume.sources, facts.path), notes=(*volume.notes, *notes))
    return measured(volume, rulers, options)


def _doubts(volume: Volume, facts: Section, thinning: int) -> list[str]:
    keys = "Sections Count", "Result Image Height (pixels)", "Result Image Width (pixels)"
    count, *plane = (
        facts.wholes(key, 1, str(size))[0] for key, size in zip(keys, volume.shape, strict=True)
    )
    notes, log = [], facts.path.name
    if volume.shape[0] < count // thinning:
        notes.append(f"Only {volume.shape[0]} of the {count} slices that {log} lists are here.")
    if tuple(plane) != volume.shape[1:]:
        notes.append(
            f"{log} is for slices of {plane[0]} x {plane[1]}. If these were resized rather than "
            "cropped, its voxel size is wrong for them: pass --spacing."
        )
    return notes


def _is_named_as_nrecons(log: Path) -> bool:
    return log.stem.lower().endswith("_rec")


def _is_numbered(name: str, prefix: str) -> bool:
    return bool(re.fullmatch(re.escape(prefix) + r"_?[0-9]+\.\w+", name, re.IGNORECASE))
