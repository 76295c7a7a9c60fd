"""`posbias diff` and `posbias publish`"""

from pathlib import Path
from typing import Annotated

from typer import Exit, Option

from posbias.commands.options import RESULTS, DataFolder, ResultsFolder, ScaleOption
from posbias.errors import InputError


def diff(
    scale: ScaleOption = "quick",
    data: DataFolder = None,
    results: ResultsFolder = RESULTS,
    strict: Annotated[
        bool, Option("--strict", help="Fail if a cell differs or a claim fails.")
    ] = False,
) -> None:
    """Compare the finished runs with the papers and the published runs, and write a report."""
    from posbias.experiments.comparison import compare
    from posbias.experiments.scales import load_scale
    from posbias.experiments.store import RunStore
    from posbias.reports.against_published import compare_with_published
    from posbias.reports.overview import write_overview

    loaded, store = load_scale(scale, data), RunStore(results)
    comparisons = [compare(loaded, package, store.lookup) for package in loaded.papers]
    print(write_overview(results / loaded.name, loaded, comparisons))
    print(compare_with_published(results, loaded, comparisons))
    print(f"Report: {results / loaded.name / 'report.html'}")
    verdicts = {judged.verdict for c in comparisons for judged in c.cells}
    verdicts |= {judged.verdict for c in comparisons for judged in c.claims}
    if strict and verdicts & {"differs", "fails"}:
        raise Exit(1)


def publish(
    scale: ScaleOption = "quick",
    results: ResultsFolder = RESULTS,
    source: Annotated[
        Path | None, Option("--from", help="Take the runs from another results folder.")
    ] = None,
) -> None:
    """Merge the scale's finished runs into results/published/, and redraw its files."""
    from posbias.experiments.comparison import compare
    from posbias.experiments.published import Published
    from posbias.experiments.scales import load_scale
    from posbias.experiments.store import RunStore
    from posbias.reports.outputs import write_output
    from posbias.reports.overview import write_overview

    loaded, store = load_scale(scale), RunStore(source or results)
    if source and not store.root.is_dir():
        raise InputError(f"{source}: not a results folder, since it has no runs/")
    published = Published(results, loaded)
    added = published.merge(store.records())
    comparisons = [compare(loaded, package, published.lookup) for package in loaded.papers]
    if not any(comparison.records for comparison in comparisons):
        raise InputError(f"{store.root}: holds no finished run of the {loaded.name} scale")

    for comparison in comparisons:
        measured = {cell.table for cell in comparison.cells if cell.ours}
        for name, output in comparison.plan.outputs.items():
            if name in measured or output in comparison.plan.figures:
                write_output(published.folder, comparison.paper, output, comparison.evidence[name])
    print(write_overview(published.folder, loaded, comparisons))
    print(f"Added {len(added)} runs to {published.folder}")
    if edited := sum(record.provenance.uncommitted_changes for record in added):
        print(f"{edited} of them were made with uncommitted changes, and are marked so")
