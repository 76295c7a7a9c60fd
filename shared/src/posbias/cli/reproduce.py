"""Every package's `reproduce`."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from posbias.cli.options import (
    CURE_OPTION_HELP,
    RESULTS,
    BackendOption,
    DataFolder,
    ResultsFolder,
    ScaleOption,
    named_values,
    whole_numbers,
)
from posbias.console import say
from posbias.errors import InputError, unknown
from posbias.output_folder import check_results

if TYPE_CHECKING:
    from posbias.experiments.tables.scales import Scale

RowOption = Annotated[
    list[str] | None, Option(help="Take only the rows whose label contains this. Repeatable.")
]
SeedsOption = Annotated[
    str | None, Option(help="Which seeds, as in 0,1,2 for three. Default: the scale's.")
]
StandInsOption = Annotated[
    bool,
    Option(
        "--stand-ins",
        help="Train with LoRA and search in the fast mode. That is cheaper, and not comparable.",
    ),
]


def reproduce_command(package: str) -> Callable[..., None]:
    def reproduce(
        table: Annotated[str | None, Argument(help="A table or figure. Default: all.")] = None,
        scale: ScaleOption = "quick",
        row: RowOption = None,
        seeds: SeedsOption = None,
        stand_ins: StandInsOption = False,
        data: DataFolder = None,
        results: ResultsFolder = RESULTS,
        backend: BackendOption = "transformers",
        unpublished: Annotated[
            bool, Option("--unpublished", help="Skip the runs that are in results/published/.")
        ] = False,
        model: Annotated[
            str | None, Option(help="Run on this model, in place of the scale's models.")
        ] = None,
        methods: Annotated[
            str | None, Option(help="Add a row for each of these cures, as in FILE.py:CLASS.")
        ] = None,
        option: Annotated[list[str] | None, Option(help=CURE_OPTION_HELP)] = None,
    ) -> None:
        """Make the paper's tables and figures, without Snakemake. Finished runs are reused."""
        check_results(results)
        reproduce_tables(
            package,
            table,
            scale,
            data,
            results,
            row_texts=row,
            seeds=whole_numbers("--seeds", seeds),
            backend=backend,
            unpublished=unpublished,
            model=model,
            methods=methods,
            stand_ins=stand_ins,
            cure_options=named_values("--option", option or ()),
        )

    return reproduce


def reproduce_tables(
    package: str,
    name: str | None,
    scale: str,
    data: Path | None,
    results: Path,
    row_texts: list[str] | None = None,
    seeds: tuple[int, ...] | None = None,
    backend: str = "transformers",
    unpublished: bool = False,
    model: str | None = None,
    methods: str | None = None,
    stand_ins: bool = False,
    cure_options: Mapping[str, object] | None = None,
) -> None:
    from posbias.cures.registry import method_names
    from posbias.experiments.runs.run import Compute, Record, Run
    from posbias.experiments.runs.stand_ins import HasStandIns
    from posbias.experiments.runs.store import RunStore
    from posbias.experiments.tables.comparison import gather
    from posbias.experiments.tables.published import Published
    from posbias.experiments.tables.scales import load_scale
    from posbias.experiments.tables.selection import Selection
    from posbias.reports.outputs import write_output

    loaded, store = load_scale(scale, data, [package]), RunStore(results, Compute(backend))
    outputs = loaded.plan(package).outputs
    if not outputs:
        raise InputError(f"{package} has no experiment at the {loaded.name} scale")
    if name is not None and name not in outputs:
        raise InputError(unknown(f"table at the {loaded.name} scale", name, outputs))
    if stand_ins:
        if not isinstance(loaded.configs[package], HasStandIns):
            raise InputError(f"the tables of {package} have no cheaper stand-in")
        loaded = loaded.with_stand_ins()
    added = method_names(methods) if methods else []
    if cure_options:
        loaded = _with_cure_options(loaded, package, added, cure_options)
    loaded = loaded.adapted(package, model, added)
    outputs = loaded.plan(package).outputs
    chosen = [output for output in outputs.values() if name in (None, output.name)]
    if methods:
        plain = load_scale(scale, data, [package]).adapted(package, model, ()).plan(package).outputs
        taking = [n for n, output in outputs.items() if len(output.rows) > len(plain[n].rows)]
        if not any(output.name in taking for output in chosen):
            raise InputError(f"--methods adds rows only to: {', '.join(taking) or 'no table'}")

    whole = loaded.plan(package).only([output.name for output in chosen])
    narrowed = Selection(row_texts or (), seeds or ()).of({package: whole})[package]
    wanted = [run for own in narrowed.outputs.values() for row in own.rows.values() for run in row]
    if unpublished:  # those of the checkout count too, wherever the new runs go
        folders = [Published(folder, loaded) for folder in {results, RESULTS}]
        done = {(r.setup, r.seed) for r in wanted if any(f.holds(r) for f in folders)}
        wanted = [run for run in wanted if (run.setup, run.seed) not in done]
        say(f"Runs that are already published, and so skipped: {len(done)}")
    failure = None
    try:
        store.complete(wanted)
    except InputError as error:  # the other rows are still written
        failure = error

    def lookup(runs: Sequence[Run]) -> list[Record]:  # the scale's seeds, and any others asked for
        every = {(r.setup, s): r.seeded(s) for r in runs for s in (r.seed, *(seeds or ()))}
        return store.lookup(sorted(every.values(), key=lambda run: run.seed))

    for output in chosen:
        if (evidence := gather(output, lookup)) or not output.rows:
            write_output(results / loaded.name, loaded.studies[package], output, evidence)
            print(results / loaded.name / package / f"{output.name}.csv")
    if failure:
        raise failure


def _with_cure_options(
    scale: "Scale", package: str, methods: Sequence[str], given: Mapping[str, object]
) -> "Scale":
    """Under a name of its own, so that the tables of other options stay."""
    from posbias.cli.cure_options import options_by_method
    from posbias.experiments.tables.own_cures import WithOwnCures

    config = scale.configs[package]
    if not methods or not isinstance(config, WithOwnCures):
        raise InputError("--option is for the cures that --methods adds to a table")
    cures = options_by_method(given, methods, config.cures, getattr(config, "offered", {}))
    words = [f"{key.rpartition(':')[2]}-{value}" for key, value in sorted(given.items())]
    configs = scale.configs | {package: config.changed(cures=cures)}
    return replace(scale, name="-".join([scale.name, *words]), configs=configs)
