"""The ways through a paper's table on one GPU, each with its cost and its command."""

import os
import shlex
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from posbias.evaluation.work import Work
from posbias.experiments.runs.costs import Hardware, gpus_to_fit, needs_of, offloads, training_disk
from posbias.experiments.runs.run import Run
from posbias.experiments.runs.shapes import weights_of
from posbias.experiments.tables.declarations import Plan
from posbias.experiments.tables.scales import Scale, Selection, load_scale
from posbias.reports.cost_plan import disk

CENTRAL = "headline"  # the scale whose tables are the papers' central ones


@dataclass(frozen=True)
class OneGpu:
    scale: Scale
    selection: Selection
    hardware: Hardware
    unfinished: Callable[[Sequence[Run]], list[Run]]
    options: Sequence[str]  # that every command takes over from `plan`

    def ways(self, chosen: Mapping[str, Plan], table: str | None) -> str:
        """Through `table`, or else through the central ones among the `chosen`."""
        central = load_scale(CENTRAL, only=chosen).plans
        cheaper = self.scale.with_stand_ins()
        lines = [
            line
            for package, plan in chosen.items()
            if central[package].tables
            for name in ([table] if table else central[package].outputs)
            if name in plan.outputs
            for line in self._through(package, plan.only([name]), cheaper)
        ]
        return "\n".join([f"On one GPU of {self.hardware.gpu_gb:g} GB:", *lines] if lines else [])

    def _through(self, package: str, chosen: Plan, cheaper: Scale) -> Iterator[str]:
        ((name, output),) = chosen.outputs.items()
        if not (runs := self.unfinished(chosen.runs)):
            return
        texts = [t for t in self.selection.row_texts if any(t in row for row in output.rows)]
        selection = replace(self.selection, row_texts=texts)
        words = [package.replace("_", "-"), "reproduce", name, *self.options]
        for text in texts:
            words += ["--row", text]
        if selection.seeds:
            words += ["--seeds", ",".join(map(str, selection.seeds))]

        yield f"{package} {name}"
        yield from self._way("in full", runs, words)
        stand_ins = selection.of({package: cheaper.plan(package).only([name])})[package].runs
        if {run.setup for run in stand_ins} == {run.setup for run in chosen.runs}:
            return
        if runs := self.unfinished(stand_ins):
            label = f"with {cheaper.configs[package].stand_in}, not comparable with the paper"
            yield from self._way(label, runs, [*words, "--stand-ins"])

    def _way(self, label: str, runs: Sequence[Run], words: Sequence[str]) -> Iterator[str]:
        hardware = self.hardware.changed(gpus_per_node=1, nodes=1)
        works = [run.work for run in runs]
        if too_large := [work for work in works if not _fits(work, hardware)]:
            models = ", ".join(sorted({str(work.model) for work in too_large}))
            yield f"- {label}: not every run of {models} fits; leave those out with --row"
            return
        needs = needs_of(runs, hardware)
        costs = [f"{needs.gpu_hours:,.1f} hours"]
        if any(offloads(work, hardware) for work in works):
            costs.append(f"offloading to {needs.mem_mb / 1000:,.0f} GB of host memory")
        if trainings := sorted((work for work in works if work.recipe), key=training_disk):
            *others, largest = trainings  # `reproduce` keeps every model
            kept = sum(2 * weights_of(work.model) for work in others)
            costs.append(f"{disk(kept + training_disk(largest))} of disk for the trainings")
        yield f"- {label}: {', '.join(costs)}"
        yield f"    {shlex.join([*_starter(works), 'position-bias', *words])}"


def _fits(work: Work, hardware: Hardware) -> bool:
    """An offloaded training still needs the GPU for its teacher."""
    on_gpu = replace(work, recipe=None) if offloads(work, hardware) else work
    return gpus_to_fit(on_gpu, hardware) <= 1


def _starter(works: Sequence[Work]) -> list[str]:
    """Whoever started us by `uv run` has no `position-bias` in their shell's path."""
    if "UV_RUN_RECURSION_DEPTH" not in os.environ:
        return []
    words = ["uv", "run"]
    if Path("Snakefile").is_file():  # the extras are this checkout's
        if any(work.recipe and work.recipe.zero for work in works):
            words += ["--extra", "deepspeed"]
        if any(work.jax_flop for work in works):
            words += ["--extra", "jax-cuda"]
    return words
