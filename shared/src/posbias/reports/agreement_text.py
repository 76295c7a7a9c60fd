"""Agreement and gains as sentences and as rows."""

from collections.abc import Iterable, Iterator, Sequence

from posbias.experiments.tables.agreement import Agreement, Gain, agreements
from posbias.experiments.tables.comparison import AssessedCell
from posbias.reports.cell_text import number
from posbias.reports.text_tables import Grid, to_csv

AGREEMENT_COLUMNS = (
    *("package", "table", "metric", "values", "mean_absolute_difference", "correlation"),
    *("differ", "most_by_chance"),
)


def agreement_words(agreement: Agreement) -> str:
    count = len(agreement.ours)
    places = 3 if agreement.negligible < 1 else 1
    words = f"{agreement.metric.replace('_', ' ')}, {count:,} value{'' if count == 1 else 's'}: "
    words += f"mean absolute difference {number(agreement.mean_absolute_difference, places)}"
    if agreement.correlation is not None:
        words += f", correlation {number(agreement.correlation, 2)}"
    if agreement.same_sign:
        same, large = agreement.same_sign
        words += f", the same sign in {same} of the {large} above {agreement.negligible:g} in size"
    return f"{words}. Differing: {agreement.differing}; by chance up to {agreement.most_by_chance}."


def agreement_csv(by_package: Iterable[tuple[str, Sequence[AssessedCell]]]) -> str:
    """A row with no table is of the whole paper."""

    def rows() -> Iterator[dict[str, object]]:
        for package, cells in by_package:
            for table in ["", *dict.fromkeys(cell.table for cell in cells)]:
                for found in agreements(cell for cell in cells if table in ("", cell.table)):
                    nearness = found.mean_absolute_difference, found.correlation
                    counts = found.differing, found.most_by_chance
                    row = package, table, found.metric, len(found.ours), *nearness, *counts
                    yield dict(zip(AGREEMENT_COLUMNS, row, strict=True))

    return to_csv(AGREEMENT_COLUMNS, rows())


def gain_grid(gains: Sequence[Gain], places: int) -> Grid:
    """Of the gains that the paper has too; of all of ours if it has none."""
    gains = [gain for gain in gains if gain.theirs is not None] or gains
    has_metrics = len({gain.metric for gain in gains}) > 1
    lines: dict[str, dict[str, str]] = {}
    for gain in gains:
        text = signed(gain.ours, places)
        if gain.theirs is not None:
            mark = "" if gain.is_comparable else ", not comparable"
            text += f" (paper {signed(gain.theirs, places)}{mark})"
        column = f"{gain.column}, {gain.metric}" if has_metrics else gain.column
        lines.setdefault(gain.row, {})[column] = text
    columns = list(dict.fromkeys(column for line in lines.values() for column in line))
    body = [[row, *(line.get(column, "") for column in columns)] for row, line in lines.items()]
    return [["gain over the base row", *columns], *body] if body else []


def signed(value: float, places: int) -> str:
    text = number(value, places)
    return text if text.startswith("−") else f"+{text}"
