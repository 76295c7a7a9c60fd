"""Every package's `reproduce`, and the two commands that the graph's rules call."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from posbias.commands.options import RESULTS, DataFolder, ResultsFolder, ScaleOption, whole_numbers
from posbias.errors import InputError, unknown


def reproduce_command(package: str) -> Callable[..., None]:
    def reproduce(
        table: Annotated[str | None, Argument(help="A table or figure. Default: all.")] = None,
        scale: ScaleOption = "quick",
        row: Annotated[
            list[str] | None, Option(help="Run only rows that hold this text; may be repeated.")
        ] = None,
        seeds: Annotated[str | None, Option(help="As in 0,1,2. Default: the scale's.")] = None,
        data: DataFolder = None,
        results: ResultsFolder = RESULTS,
    ) -> None:
        """Make the paper's tables and figures, without Snakemake. Finished runs are reused."""
        _reproduce(package, table, scale, row, whole_numbers("--seeds", seeds), data, results)

    return reproduce


def graph_output(package: str, name: str, scale: str = "quick", data: Path | None = None) -> None:
    _reproduce(package, name, scale, None, None, data, RESULTS)


def graph_job(
    package: str, job: str, keys: Path, scale: str = "quick", data: Path | None = None
) -> None:
    """Finish a job's runs, and list their keys in the file that Snakemake tracks."""
    from posbias.experiments.scales import load_scale
    from posbias.experiments.store import RunStore
    from posbias.files import write_text

    runs = load_scale(scale, data).runs_of_job(package, job)
    RunStore(RESULTS).complete(runs)
    write_text(keys, "".join(f"{run.key}\n" for run in runs))


def _reproduce(
    package: str,
    name: str | None,
    scale: str,
    row_texts: list[str] | None,
    seeds: tuple[int, ...] | None,
    data: Path | None,
    results: Path,
) -> None:
    from posbias.experiments.comparison import gather
    from posbias.experiments.runs import Record, Run
    from posbias.experiments.scales import load_scale
    from posbias.experiments.store import RunStore
    from posbias.reports.outputs import write_output

    loaded, store = load_scale(scale, data), RunStore(results)
    outputs = loaded.plan(package).outputs
    if not outputs:
        raise InputError(f"{package} has no experiment at the {loaded.name} scale")
    if name is not None and name not in outputs:
        raise InputError(unknown(f"table at the {loaded.name} scale", name, outputs))
    chosen = [outputs[name]] if name else list(outputs.values())

    rows = [(row, runs) for output in chosen for row, runs in output.rows.items()]
    for text in row_texts or ():
        if not any(text in row for row, _ in rows):
            raise InputError(unknown("row", text, dict(rows)))
    wanted = [r for row, runs in rows if any(t in row for t in row_texts or [""]) for r in runs]
    store.complete([run.seeded(seed) for run in wanted for seed in seeds or [run.seed]])

    def lookup(runs: Sequence[Run]) -> list[Record]:  # the scale's seeds, and any others asked for
        every = {(r.setup, s): r.seeded(s) for r in runs for s in (r.seed, *(seeds or ()))}
        return store.lookup(sorted(every.values(), key=lambda run: run.seed))

    for output in chosen:
        if (evidence := gather(output, lookup)) or not output.rows:
            write_output(results / loaded.name, loaded.papers[package], output, evidence)
            print(results / loaded.name / package / f"{output.name}.csv")
