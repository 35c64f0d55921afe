"""`smapdask verify`."""

from json import dumps

from smapdask.errors import InputError
from smapdask.io.checksums import faults
from smapdask.io.destination import partial_of
from smapdask.io.layout import folder_of
from smapdask.io.places import place, resolved


def main(output: str, json: bool) -> int:
    path = resolved(place(output))
    if path.exists() or folder_of(path).exists():
        found = [f"{file} is {fault}" for file, fault in faults(path)]
    elif partial_of(path).exists():
        found = [f"{output} is incomplete: its run is going on, or resumes with the same command"]
    else:
        raise InputError(f"{output} does not exist")
    if json:
        print(dumps({"ok": not found, "faults": found}))
    else:
        print("\n".join(found) or f"{output} is complete and undamaged.")
    return int(bool(found))
