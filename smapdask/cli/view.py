"""`smapdask view`."""

import importlib.util

from smapdask.cli.viewer import open_viewer
from smapdask.errors import InputError


def main(result: str, image: str | None, marks: str | None) -> None:
    if not importlib.util.find_spec("napari"):
        raise InputError("this needs napari: pip install '.[view]' in a clone")
    import napari

    _, paint = open_viewer(result, image, marks)
    print(f"Paint 1, 2, ... in the layer called marks. They are kept in {paint.path}", flush=True)
    napari.run()
    paint.save()  # undoing a stroke sends no event
    if paint.path.exists():
        print(f"To use them, segment again with --scribbles {paint.path}")
