"""Numbers as text, and grids of them as CSV, Markdown and LaTeX, in which text stays text."""

import csv
import io
import re
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from decimal import Decimal
from pathlib import Path

from posbias.evaluation.intervals import Estimate
from posbias.files import write_text

Grid = Sequence[Sequence[str]]  # starts with its header

_LATEX = str.maketrans(
    {character: f"\\{character}" for character in "&%$#_{}"}
    | {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}"}
    | {"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}"}
    | {"[": "{[}", "]": "{]}", "*": "{*}", "\n": " "}  # `\\` would swallow [ and *
    | {"−": "$-$", "≈": r"$\approx$", "≠": r"$\neq$"}
)


def number(value: float, places: int) -> str:
    return f"{value:z.{places}f}".replace("-", "−")


def signed(value: float, places: int) -> str:
    text = number(value, places)
    return text if text.startswith("−") else f"+{text}"


def interval(estimate: Estimate, places: int) -> str:
    """With more places, where rounding would hide its width or that it excludes zero."""
    if estimate.low is None or estimate.high is None:
        return ""
    ends = estimate.low, estimate.high
    for shown in range(places, places + 5):
        low, high = (round(end, shown) for end in ends)
        if low != high and (low > 0, high < 0) == (estimate.above_zero, estimate.below_zero):
            places = shown
            break
    return f"[{number(estimate.low, places)}, {number(estimate.high, places)}]"


def plural(count: int, noun: str) -> str:
    return f"1 {noun}" if count == 1 else f"{count:,} {noun}s"


def counts_in_words(counts: Counter[str], order: Iterable[str] = ()) -> str:
    """As in "holds 2, fails 1". With no `order`, the most common come first."""
    names = order or dict(counts.most_common())
    return ", ".join(f"{name} {counts[name]:,}" for name in names if counts[name])


def to_csv(columns: Sequence[str], rows: Iterable[Mapping[str, object]]) -> str:
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    writer.writerow(columns)
    writer.writerows([_csv_field(row.get(column)) for column in columns] for row in rows)
    return text.getvalue()


def write_csv(
    path: Path, rows: Sequence[Mapping[str, object]], columns: Sequence[str] = ()
) -> None:
    """By default the first row names the columns."""
    write_text(path, to_csv(columns or list(rows[0]), rows))


def to_columns(grid: Sequence[Sequence[str]], text: int = 1) -> str:
    """For a terminal. The first `text` columns are set left, and the numbers right."""
    widths = [max(map(len, column)) for column in zip(*grid, strict=True)]
    return "\n".join(
        "  ".join(
            field.ljust(width) if number < text else field.rjust(width)
            for number, (field, width) in enumerate(zip(row, widths, strict=True))
        ).rstrip()
        for row in grid
    )


def to_markdown(title: str, grids: Sequence[Grid], notes: Sequence[str] = ()) -> str:
    def escape(text: str) -> str:
        return re.sub(r"([\\`*_\[\]<>|&$~])", r"\\\1", text).replace("\n", " ")

    paragraphs = [f"**{escape(title)}**"]
    for grid in grids:
        header, *body = (f"| {' | '.join(map(escape, row))} |" for row in grid)
        paragraphs.append("\n".join([header, "| --- |" + " ---: |" * (len(grid[0]) - 1), *body]))
    return "\n\n".join([*paragraphs, *map(escape, notes)]) + "\n"


def to_latex(title: str, grids: Sequence[Grid], notes: Sequence[str] = ()) -> str:
    """A float that needs `booktabs`. With `graphicx`, a wide grid shrinks to fit."""
    lines = [r"\begin{table}", r"\providecommand{\resizebox}[3]{#3}"]
    lines += [rf"\caption{{{title.translate(_LATEX)}}}", r"\smallskip\centering\footnotesize"]
    for grid in grids:
        header, *body = (" & ".join(t.translate(_LATEX) for t in row) + r" \\" for row in grid)
        lines += [
            r"\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{%",
            rf"\begin{{tabular}}{{l{'r' * (len(grid[0]) - 1)}}}",
            *(r"\toprule", header, r"\midrule", *body, r"\bottomrule"),
            r"\end{tabular}}\par\smallskip",
        ]
    lines += [r"\raggedright", *(note.translate(_LATEX) + r"\par" for note in notes)]
    return "\n".join([*lines, r"\end{table}"]) + "\n"


def _csv_field(value: object) -> str:
    if value is None:
        return ""
    if isinstance(value, float):
        return f"{value + 0.0:.6g}"
    if isinstance(value, int | Decimal):
        return str(value)
    text = str(value)
    # A spreadsheet would run these as formulas.
    return f"'{text}" if text.startswith(("=", "+", "-", "@", "\t", "\r")) else text
