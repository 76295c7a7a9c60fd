"""A table as a paper prints it: a line for each method, with the paper's values beside ours."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property

from posbias.experiments.tables.agreement import Agreement, Gain, agreements, gains
from posbias.experiments.tables.comparison import AssessedCell
from posbias.experiments.tables.declarations import Table
from posbias.reports.agreement_text import agreement_words
from posbias.reports.text_tables import Grid, interval, number, signed, to_latex, to_markdown

# What can still be read across a page: of our values alone, and with the paper's beside them.
MOST_COLUMNS = 12
MOST_COLUMNS_WITH_PAPER = 7
MOST_ROWS_NAMED = 6
SIGNS = {"matches": "≈ ", "differs": "≠ ", "inconclusive": "? "}
LEGEND = {
    "matches": "≈ matches.",
    "differs": "≠ differs.",
    "inconclusive": "? inconclusive.",
    "not comparable": "With no sign it is not comparable: the model, data or size is another.",
    "not run": "– not run.",
}

Line = dict[str, AssessedCell]  # by column


@dataclass
class Block:
    """Rows that share their columns."""

    metric: str  # empty where each column has only one
    columns: list[str]
    rows: dict[str, Line] = field(default_factory=dict)

    def sizes(self, row: str) -> str:
        ours = [cell.ours for cell in self.rows[row].values() if cell.ours]
        n = _span([cell.n for cell in ours])
        seeds = _span([cell.seeds for cell in ours])
        return f"n = {n}, {seeds} seed{'' if seeds == '1' else 's'}" if seeds != "0" else ""


@dataclass(frozen=True)
class Layout:
    table: Table
    cells: Sequence[AssessedCell]

    @cached_property
    def blocks(self) -> list[Block]:
        """Of the lines that hold a value of ours."""
        by_metric = len({(cell.row, cell.column) for cell in self.cells}) < len(self.cells)
        lines: dict[tuple[str, str], Line] = {}
        for cell in self.cells:
            lines.setdefault((cell.metric if by_metric else "", cell.row), {})[cell.column] = cell
        blocks: list[Block] = []
        for (metric, row), line in lines.items():
            if not any(cell.ours for cell in line.values()):
                continue
            alike = (b for b in blocks[::-1] if b.metric == metric and _are_nested(b.columns, line))
            if not (block := next(alike, None)):
                blocks.append(block := Block(metric, []))
            block.columns = max(block.columns, list(line), key=len)
            block.rows[row] = line
        return blocks

    @property
    def not_run(self) -> str:
        """The other rows, in one line."""
        shown = {row for block in self.blocks for row in block.rows}
        values = [cell.row for cell in self.cells if cell.row not in shown]
        rows = list(dict.fromkeys(values))
        names = f": {'; '.join(rows)}" if len(rows) <= MOST_ROWS_NAMED else ""
        count = f"{len(rows)} of the paper's rows, with {len(values)} of its values"
        return f"Not run: {count}{names}." if rows else ""

    @property
    def agreements(self) -> list[Agreement]:
        return agreements(self.cells)

    @property
    def gains(self) -> Grid:
        """Ours over the base row beside the paper's; empty if the table has no base row."""
        return _gain_grid(list(gains(self.table, self.cells)), self.table.decimals)

    def markdown(self) -> str:
        text = to_markdown(self.table.title, self._value_grids(), self._notes())
        if not any(cell.ours and cell.ours.estimate.low is not None for cell in self.cells):
            return text
        intervals = self._grids(self._interval, with_sizes=True)
        return f"{text}\n{to_markdown('95% intervals', list(intervals))}"

    def latex(self) -> str:
        return to_latex(self.table.title, self._value_grids(), self._notes())

    def _value_grids(self) -> list[Grid]:
        return [grid for grid in (*self._grids(self._value), self.gains) if grid]

    def _grids(
        self, text: Callable[[AssessedCell], str], with_sizes: bool = False
    ) -> Iterator[Grid]:
        for block in self.blocks:
            has_paper = any(cell.paper for line in block.rows.values() for cell in line.values())
            most = MOST_COLUMNS_WITH_PAPER if has_paper else MOST_COLUMNS
            for start in range(0, len(block.columns), most):
                columns = block.columns[start : start + most]
                grid = [[block.metric.replace("_", " "), *columns]]
                for row, line in block.rows.items():
                    label = f"{row} ({block.sizes(row)})" if with_sizes else row
                    if any(texts := [text(line[c]) if c in line else "" for c in columns]):
                        grid.append([label, *texts])
                if len(grid) > 1:
                    yield grid

    def _value(self, cell: AssessedCell) -> str:
        ours = number(cell.ours.estimate.value, self.table.decimals) if cell.ours else "–"
        if not cell.paper:
            return ours
        theirs = str(cell.paper.value).replace("-", "−") + ("†" if cell.paper.doubt else "")
        return f"{ours} ({SIGNS.get(cell.verdict, '')}{theirs})"

    def _interval(self, cell: AssessedCell) -> str:
        return interval(cell.ours.estimate, self.table.decimals) if cell.ours else ""

    def _notes(self) -> list[str]:
        lines = (line for block in self.blocks for line in block.rows.values())
        shown = [(c.verdict, c.paper) for line in lines for c in line.values() if c.paper]
        legend = [words for verdict, words in LEGEND.items() if verdict in dict(shown)]
        notes = [" ".join(["The paper's value is in parentheses.", *legend]) if shown else ""]
        if any(cell.note.startswith("one seed") for cell in self.cells):
            notes.append("A row with one seed of a training is judged on sampling alone.")
        notes += [f"Agreement in {agreement_words(found)}" for found in self.agreements]
        if doubts := dict.fromkeys(paper.doubt for _, paper in shown if paper.doubt):
            notes.append(f"† Doubtful in the paper: {'; '.join(doubts)}.")
        return [note for note in (self.table.note, *notes, self.not_run) if note]


def _are_nested(columns: list[str], line: Line) -> bool:
    return set(columns) <= set(line) or set(line) <= set(columns)


def _span(counts: list[int]) -> str:
    return " to ".join(map(str, sorted({min(counts), max(counts)})))


def _gain_grid(gains: Sequence[Gain], places: int) -> Grid:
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
