"""The names in a result's folder."""

from pathlib import Path

GROUP = "zarr.json"
MODEL = "model.json"
SUMMARY = "summary.json"
TRACES = "traces.json"
REPORT = "report.html"
PHASES = "phases.csv"
INTERFACES = "interfaces.csv"
PROFILES = "profiles.csv"
CHECKSUMS = "checksums.json"
PROBABILITIES = "probabilities"
LABEL_FILE_SUFFIXES = (".tif", ".tiff", ".nii", ".nii.gz")


def is_label_file(output: Path) -> bool:
    return output.name.lower().endswith(LABEL_FILE_SUFFIXES)


def folder_of(output: Path) -> Path:
    """Where the model, the tables and the report are: in an OME-Zarr, or beside a file."""
    return output.with_name(f"{output.name}.smapdask") if is_label_file(output) else output
