"""The files of `emergence-theory predict`: a user's own mask, and the prediction."""

import re
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

from emergence_theory.masks import Mask, as_mask, make_mask
from emergence_theory.network.setup import TOKENS
from posbias.errors import InputError
from posbias.reports.outputs import write_images
from posbias.reports.text_tables import write_csv
from posbias.text_files import MB, numbered_lines, read_text

LARGEST_MASK = 512 * MB
_BIT = re.compile(r"true|false|[01](\.0*)?(e\+?0+)?")  # NumPy writes 1.000e+00


def named_or_read(mask: str, length: int | None) -> Mask:
    path = Path(mask)
    if not path.is_file() and not path.suffix:
        return make_mask(mask, length or TOKENS)
    matrix = read_mask(path)
    if length not in (None, len(matrix)):
        raise InputError(f"{path}: the mask has {len(matrix)} tokens, and --length is {length}")
    return matrix


def read_mask(path: Path) -> Mask:
    """A line for each query token, with 1 where it may attend.

    Values may be set apart by commas, semicolons, tabs or spaces.
    """
    rows: list[list[bool]] = []
    for number, line in numbered_lines(path, LARGEST_MASK):
        fields = re.findall(r'[^\s,;"]+', line.lower())
        if wrong := [field for field in fields if not _BIT.fullmatch(field)]:
            raise InputError(f"{path}, line {number}: {wrong[0]!r} is neither 0 nor 1")
        if fields and rows and len(fields) != len(rows[0]):
            cause = f"has {len(fields)} values, and the first row {len(rows[0])}"
            raise InputError(f"{path}, line {number}: {cause}")
        if fields:
            rows.append([field[0] in "1t" for field in fields])
    try:
        return as_mask(rows)
    except InputError as error:
        raise InputError(f"{path}: {error}") from None


def write_prediction(folder: Path, title: str, shares: np.ndarray) -> str:
    """Returns a summary for the terminal."""
    if (old := folder / "prediction.csv").exists() and not read_text(old).startswith(
        "position,share"
    ):
        raise InputError(f"{old}: was not written by this command; change --out")
    rows = [{"position": n, "share": float(share)} for n, share in enumerate(shares, 1)]
    write_csv(folder / "prediction.csv", rows)

    def draw(figure: Figure) -> None:
        axes = figure.subplots()
        axes.plot(range(1, len(shares) + 1), shares, ".-", label="predicted")
        axes.axhline(1 / len(shares), color="grey", linestyle=":", label="no bias")
        axes.set(title=title, xlabel="position", ylabel="share in the last token's state")
        axes.set_yscale("log", nonpositive="mask")
        axes.locator_params(axis="x", integer=True)
        axes.legend()

    write_images(folder / "prediction", draw)
    third = max(1, round(len(shares) / 3))
    start, middle, end = (part.sum() for part in np.split(shares, [third, len(shares) - third]))
    leaders = np.flatnonzero(np.isclose(shares, shares.max())) + 1
    lead = (
        f"Position {leaders[0]} weighs" if len(leaders) == 1 else f"{len(leaders)} positions weigh"
    )
    return (
        f"First third {start:.1%}, middle {middle:.1%}, last third {end:.1%}. "
        f"{lead} most, with {shares.max():.1%}.\nFigure: {folder / 'prediction.svg'}"
    )
