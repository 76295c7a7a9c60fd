"""The comparisons as tables of the graph. Nothing here imports torch."""

from collections.abc import Iterator, Mapping
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Annotated, Self

from pydantic import Field

from posbias.evaluation.intervals import Estimate
from posbias.experiments.tables.declarations import (
    ONE_PANEL,
    Cell,
    Chart,
    Evidence,
    Plan,
    Role,
    Study,
    Table,
)
from posbias.experiments.tables.evidence import model_and_data
from position_bias.claims import CLAIMS, TEST
from position_bias.findings import findings
from position_bias.methods import BASE, Config, Method, declare


class Comparisons(Config):
    """The section `position_bias` of a scale's file."""

    # Comparisons on other tasks. Each gives a table cures_NAME.
    others: dict[Annotated[str, Field(pattern=r"^\w+$")], Config] = Field(default_factory=dict)

    def on_model(self, model: str) -> Self:
        others = {name: other.on_model(model) for name, other in self.others.items()}
        return super().on_model(model).changed(others=others)


def _cells(evidence: Evidence, cures: Mapping[str, Method]) -> Iterator[Cell]:
    found = findings(cures, list(chain.from_iterable(evidence.values())))
    for cure in found.values():
        cell = partial(Cell, cure.name, n=cure.scores.questions, seeds=1)
        for position, estimate in cure.scores.curve().items():
            yield cell(str(position), "accuracy", estimate)
        yield cell("Avg", "accuracy", cure.mean)
        yield cell("Worst", "accuracy", Estimate(cure.worst))
        yield cell("gain", "accuracy_gain", cure.gain(found[BASE]))
        yield cell("minutes to make", "time", Estimate(cure.seconds_to_make / 60))
        yield cell("ms an answer", "time", Estimate(1000 * cure.seconds_an_answer))
        if change := cure.perplexity_change(found[BASE]):
            yield cell("perplexity (%)", "change", change, n=len(cure.log_perplexities))


def _role(subject: str, name: str, method: Method) -> Role:
    return Role(subject, name, [TEST if run is method.test else "other" for run in method.runs])


def _table(name: str, config: Config, data: Path | None) -> Table:
    cures = declare(config, data)
    subject = f"{Path(config.task.model).name} on {config.task.task_label}"
    if config.task.data and config.task.items:  # two comparisons may read one file
        subject += f" with {config.task.items} passages"
    return Table(
        name=name,
        title=f"All the cures on the same held-out questions ({config.task.task_label})",
        rows={method.label: method.runs for method in cures.values()},
        roles={method.label: _role(subject, key, method) for key, method in cures.items()},
        on_top_page=bool(config.task.data),
        cells=partial(_cells, cures=cures),
        chart=Chart(
            "rivals",
            "position of the gold item",
            "accuracy (%)",
            (0, 100),
            "accuracy",
            rows=ONE_PANEL,
        ),
        note="The gain and the change in perplexity are against the base model. Times are those "
        "of the machines that made each run.",
    )


def _plan(config: Comparisons, data: Path | None) -> Plan:
    configs = {"cures": config} | {f"cures_{name}": other for name, other in config.others.items()}
    tables = [
        _table(name, each.changed(cures=config.cures | each.cures), data)
        for name, each in configs.items()
    ]
    models = dict.fromkeys(Path(each.task.model).name for each in configs.values())
    cures = {row for table in tables for row in table.rows} - {BASE}
    return Plan(scope=f"{len(cures)} cures on {', '.join(models)}", tables=tables)


STUDY = Study(
    package="position_bias",
    title="All the cures on one model",
    note="Every cure gets the same held-out questions",
    claims=CLAIMS,
    ran_on=model_and_data,
    config=Comparisons,
    plan=_plan,
)
