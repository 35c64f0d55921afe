"""Finds objects in HDF5 files. Links are followed here, so that each file is checked and known."""

import posixpath
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

import h5py
import hdf5plugin  # noqa: F401  (it registers Blosc, Bitshuffle, LZ4, Zstandard and more)

from smapdask.errors import InputError, reading
from smapdask.io.places import is_remote
from smapdask.io.readers.files import named_file, opened

MOST_LINKS = 16


@contextmanager
def open_hdf5(path: Path) -> Iterator[h5py.File]:
    with reading(path), ExitStack() as stack:
        source = stack.enter_context(opened(path)) if is_remote(path) else path
        yield stack.enter_context(h5py.File(source, "r"))


class Files(ExitStack):
    """Keeps the files that it has entered open until it exits."""

    def __init__(self) -> None:
        super().__init__()
        self._open: dict[Path, h5py.File] = {}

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
                    path = named_file(path, link.filename)
                start = node.name if isinstance(link, h5py.SoftLink) else "/"
                target = posixpath.join(start, link.path, *parts[index + 1 :])
                return self.find(path, target, links + 1)
            node = node[part]
        return path, node

    def walk(self, path: Path) -> Iterator[tuple[str, Any]]:
        """Each object once, with the datasets that are linked from other files."""
        root, links, seen = self.find(path, "/")[1], [], set()
        root.visititems_links(lambda name, link: links.append((name, link)))
        for name, link in links:
            if not isinstance(link, h5py.SoftLink):
                node = self.find(path, name)[1]
                if node is not None and node.id not in seen:
                    seen.add(node.id)
                    yield "/" + name, node
