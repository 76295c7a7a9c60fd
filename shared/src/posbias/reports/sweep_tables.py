"""The position sweeps that `results/all` shows beside the papers: the bias itself."""

from collections.abc import Iterator
from pathlib import Path

from pydantic import Field, PositiveInt

from posbias.cures.moice import RouterTraining
from posbias.cures.registry import Treatment
from posbias.evaluation.effective_length import on_shared_questions
from posbias.evaluation.marks import Marks
from posbias.evaluation.scores import Scores
from posbias.evaluation.sweep import Sweep
from posbias.experiments.runs.run import Run
from posbias.experiments.runs.sweeps import Runs
from posbias.experiments.tables.contrasts import Contrasts
from posbias.experiments.tables.declarations import (
    Cell,
    Chart,
    Claim,
    Evidence,
    Figure,
    Part,
    Plan,
    Points,
    Study,
    Table,
    Tables,
)
from posbias.experiments.tables.evidence import model_and_data
from posbias.reports.heat_map import draw_heat_map, grid_rows
from posbias.settings import Settings

TABLE = "position_sweep"


class SweepRow(Sweep):
    """A sweep in a scale's file, which may name a cure to ask the model under."""

    method: str | None = None
    routers: RouterTraining | None = None  # for the method moice

    def run(self, data: Path | None) -> Run:
        sweep = Sweep.part_of(self)
        options = {"routers": self.routers} if self.routers else {}
        cures = [Treatment.of(self.method, sweep, **options)] if self.method else []
        return Runs(data).sweep(sweep, *cures)


class Grid(Settings):
    """One task at several lengths."""

    task: SweepRow
    items: tuple[PositiveInt, ...] = Field(min_length=2)


class Config(Settings):
    sweeps: dict[str, SweepRow]  # by row
    grids: dict[str, Grid] = Field(default_factory=dict)  # by the name of the figure


def _plan(config: Config, data: Path | None) -> Plan:
    rows = {row: [sweep.run(data)] for row, sweep in config.sweeps.items()}
    table = Table(
        name=TABLE,
        title="Accuracy by the position of the item that holds the answer",
        rows=rows,
        cells=_cells,
        chart=Chart("curve", "position of the gold item", "accuracy (%)", limits=(0, 100)),
        note="Greedy decoding and substring match. Every position sees the same questions.",
    )
    figures = [_grid_figure(name, grid, data) for name, grid in config.grids.items()]
    return Plan(scope="; ".join(rows), tables=[table], figures=figures)


def _grid_figure(name: str, grid: Grid, data: Path | None) -> Figure:
    task = grid.task
    return Figure(
        name=name,
        title=f"Accuracy by length and position: {Path(task.model).name} on {task.task_label}",
        rows={
            f"{items} items": [task.changed(items=items).run(data)] for items in sorted(grid.items)
        },
        data=_grid_data,
        draw=lambda figure, rows: draw_heat_map(figure, rows, "items"),
        note="Guarded accuracy. Every length and position sees the same questions.",
    )


def _grid_data(evidence: Evidence) -> Points:
    found = (Scores.model_validate(records[0].result) for records in evidence.values())
    return grid_rows(on_shared_questions({scores.items: scores for scores in found}))


def _cells(evidence: Evidence) -> Iterator[Cell]:
    for row, records in evidence.items():
        scores = Scores.model_validate(records[0].result)
        for position, estimate in scores.curve().items():
            yield Cell(row, str(position), "accuracy", estimate, n=scores.questions, seeds=1)


def _start_beats_middle(tables: Tables) -> Iterator[Part]:
    for row in tables.rows(TABLE):
        if not row.records or len(Marks.of(row.records[0].result).positions) > 2:
            label = "first position − inner positions"
            yield Contrasts("accuracy").gap(row.name, label, row, [0], slice(1, -1))


STUDY = Study(
    package="posbias",
    title="The bias itself: accuracy by position",
    note="After the benchmark of Liu et al., Lost in the Middle, TACL 2024",
    claims=(
        Claim(
            "An answer is found more often first than in the middle.",
            _start_beats_middle,
            unit="points",
        ),
    ),
    config=Config,
    plan=_plan,
    ran_on=model_and_data,
)
