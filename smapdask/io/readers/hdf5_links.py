"""Finds objects in HDF5 files. Links are followed here, so that each file is checked and known."""

import os
import posixpath
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path, PureWindowsPath
from typing import Any

import h5py
import hdf5plugin  # noqa: F401  (it registers Blosc, Bitshuffle, LZ4, Zstandard and more)

from smapdask.errors import InputError, reading
from smapdask.io.places import is_remote
from smapdask.io.readers.files import named_file, opened

MOST_LINKS = 16
WAYS_TO_OPEN: tuple[dict[str, bool], ...] = (
    {"locking": False},  # many cluster file systems have no locks
    {"locking": False, "swmr": True},  # a writer that allowed readers never closed it
    {},  # this process has it or a source open already, and HDF5 wants the same flags
)


@contextmanager
def open_hdf5(path: Path, use: Callable[[h5py.File], Any] = lambda file: file) -> Iterator[Any]:
    """What `use` makes of the file, opened in the first way that works for both."""
    with reading(path), ExitStack() as stack:
        source, faults = stack.enter_context(opened(path)) if is_remote(path) else path, []
        for way in WAYS_TO_OPEN:
            with ExitStack() as attempt:
                try:
                    made = use(attempt.enter_context(h5py.File(source, "r", **way)))
                except OSError as fault:
                    faults.append(fault)
                    continue
                yield made
                return
        raise faults[0]


def linked_file(home: Path, name: str, prefix_variable: str) -> Path:
    """Where HDF5 looks. An absolute name that leads nowhere is taken to have moved with `home`."""
    if PureWindowsPath(name).root:
        if not is_remote(home) and Path(name).exists():
            return named_file(home, name)
        name = PureWindowsPath(name).name
    for prefix in filter(None, os.environ.get(prefix_variable, "").split(os.pathsep)):
        if (moved := Path(prefix.replace("${ORIGIN}", str(home.parent)), name)).is_file():
            return moved.absolute()
    return named_file(home, name)


class Files(ExitStack):
    """The files that have been entered, which stay open until it exits.

    Attributes:
        dangling: Why each link that `get` passed over leads nowhere.
    """

    def __init__(self) -> None:
        super().__init__()
        self._open: dict[Path, h5py.File] = {}
        self.dangling: list[InputError] = []

    def find(self, path: Path, name: str, links: int = 0) -> tuple[Path, Any]:
        """The file that holds an object, and the object or None. `name` may step up with ".."."""
        if links > MOST_LINKS:
            raise InputError(f"the links to {name} in {path} go round in a circle")
        if path not in self._open:
            self._open[path] = self.enter_context(open_hdf5(path))
        node, parts = self._open[path], posixpath.normpath("/" + name.lstrip("/")).split("/")
        for index, part in enumerate(parts):
            if not part:
                continue
            link = node.get(part, getlink=True) if isinstance(node, h5py.Group) else None
            if link is None:
                return path, None
            if not isinstance(link, h5py.HardLink):
                if isinstance(link, h5py.ExternalLink):
                    path = linked_file(path, link.filename, "HDF5_EXT_PREFIX")
                start = node.name if isinstance(link, h5py.SoftLink) else "/"
                target = posixpath.join(start, link.path, *parts[index + 1 :])
                return self.find(path, target, links + 1)
            node = node[part]
        return path, node

    def get(self, path: Path, name: str) -> Any:
        """An object that the image can do without, or None."""
        try:
            return self.find(path, name)[1]
        except InputError as fault:
            self.dangling.append(fault)
            return None

    def walk(self, path: Path) -> Iterator[tuple[str, Any]]:
        """Each object once, with the datasets that are linked from other files."""
        root, links, seen = self.find(path, "/")[1], [], set()
        root.visititems_links(lambda name, link: links.append((name, link)))
        for name, link in links:
            if not isinstance(link, h5py.SoftLink):
                node = self.get(path, name)
                if node is not None and node.id not in seen:
                    seen.add(node.id)
                    yield "/" + name, node
