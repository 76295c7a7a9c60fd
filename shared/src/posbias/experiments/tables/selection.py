"""What `--row` and `--seeds` choose, for `plan` and `reproduce` alike."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import TypeVar

from posbias.errors import InputError, unknown
from posbias.experiments.runs.run import Run
from posbias.experiments.tables.declarations import Output, Plan

Kind = TypeVar("Kind", bound=Output)


@dataclass(frozen=True)
class Selection:
    row_texts: Sequence[str] = ()  # a row is chosen if its label holds one of these. Empty: all
    seeds: Sequence[int] = ()  # in place of every run's own. Empty: the scale's

    def of(self, plans: Mapping[str, Plan]) -> dict[str, Plan]:
        """The same plans with only the chosen rows and seeds. Each text must name some row."""
        outputs = [output for plan in plans.values() for output in plan.outputs.values()]
        labels = dict.fromkeys(label for output in outputs for label in output.rows)
        for text in self.row_texts:
            if not any(text in label for label in labels):
                raise InputError(unknown("row", text, labels))
        return {
            package: replace(
                plan,
                tables=[self._narrowed(table) for table in plan.tables],
                figures=[self._narrowed(figure) for figure in plan.figures],
            )
            for package, plan in plans.items()
        }

    def _narrowed(self, output: Kind) -> Kind:
        rows = {
            label: self.seeded(runs)
            for label, runs in output.rows.items()
            if not self.row_texts or any(text in label for text in self.row_texts)
        }
        return replace(output, rows=rows)

    def seeded(self, runs: Sequence[Run]) -> Sequence[Run]:
        if not self.seeds:
            return runs
        by_setup = {run.setup: run for run in runs}
        return [run.seeded(seed) for run in by_setup.values() for seed in dict.fromkeys(self.seeds)]
