"""What a path that is given to `diff` holds: the runs of a scale, or a file of values."""

from dataclasses import dataclass
from pathlib import Path

from posbias.errors import InputError
from posbias.experiments.tables.comparison import Comparison, compare_all
from posbias.experiments.tables.published import BySettings
from posbias.experiments.tables.scales import Scale, load_scale, scale_names

DEFAULT_SCALE = "quick"


@dataclass(frozen=True)
class AssessedRuns:
    scale: Scale
    comparisons: list[Comparison]


def open_results(path: Path, scale: str, data: Path | None) -> AssessedRuns | Path:
    """Gives the path of a file of values, if there are no runs to assess.

    A folder may be a whole results folder, one scale's folder in it, or a published scale's.
    """
    if not path.exists():
        raise InputError(f"{path}: no such file or folder")
    if not path.is_dir():
        return path
    name = path.resolve().name
    if scale == DEFAULT_SCALE and name in scale_names():
        scale = name
    loaded = load_scale(scale, data)
    records = _records_in(path)
    if not records and name == loaded.name:
        records = _records_in(path.resolve().parent)
    runs = BySettings(loaded, records)
    if runs.count:
        return AssessedRuns(loaded, compare_all(loaded, runs.lookup))
    if (path / "cells.csv").is_file():
        return path / "cells.csv"
    if not records:
        raise InputError(f"{path}: not a results folder, since it has no runs and no cells.csv")
    others = [own for own in scale_names() if BySettings(load_scale(own, data), records).count]
    advice = f"give --scale {' or '.join(others)}" if others else "give its file as --scale"
    raise InputError(f"{path}: holds no finished run of the {loaded.name} scale; {advice}")


def _records_in(folder: Path) -> list[Path]:
    stored = list(folder.glob("runs/[!.]*/record.json"))
    return stored or list(folder.glob("runs/*/*-seed*.json"))
