"""`posbias publish`"""

from pathlib import Path
from typing import Annotated

from typer import Option

from posbias.cli.options import RESULTS, ResultsFolder, ScaleOption
from posbias.errors import InputError


def publish(
    scale: ScaleOption = "quick",
    results: ResultsFolder = RESULTS,
    source: Annotated[
        Path | None, Option("--from", help="Take the runs from another results folder.")
    ] = None,
    redraw: Annotated[
        bool, Option("--redraw", help="Add no runs, and redraw every published scale.")
    ] = False,
) -> None:
    """Merge the scale's finished runs into results/published/, and redraw its files.

    Runs and tables that the scale no longer declares are taken out, and listed.
    """
    from posbias.experiments.runs.store import RunStore
    from posbias.experiments.tables.comparison import compare_all
    from posbias.experiments.tables.published import Published
    from posbias.experiments.tables.scales import load_scale, scale_names
    from posbias.reports.best_evidence import write_best_evidence
    from posbias.reports.outputs import write_output
    from posbias.reports.overview import write_overview

    asked = load_scale(scale)
    store = RunStore(source or results)
    root = results / "published"
    if source and redraw:
        raise InputError("--redraw adds no runs, so it takes no --from")
    if source and not store.root.is_dir():
        raise InputError(f"{source}: not a results folder, since it has no runs/")
    others = [name for name in scale_names() if name != asked.name and (root / name).is_dir()]
    assessed = []
    notes = []
    for loaded in (asked, *map(load_scale, others)):
        published = Published(results, loaded)
        is_merged = loaded is asked and not redraw
        added = published.merge(store.records()) if is_merged else []
        comparisons = compare_all(loaded, published.lookup)
        if published.count:
            assessed.append((loaded, comparisons))
        elif is_merged:
            raise InputError(f"{store.root}: holds no finished run of the {loaded.name} scale")
        if is_merged or (redraw and published.folder.is_dir()):
            notes += published.drop_undeclared(comparisons)
            for comparison in comparisons:
                for output in comparison.shown:
                    evidence = comparison.evidence[output.name]
                    write_output(published.folder, comparison.study, output, evidence)
            print(write_overview(published.folder, loaded, comparisons, links_figures=True))
        if is_merged:
            print(f"Added {len(added)} runs to {published.folder}")
        if edited := sum(record.provenance.uncommitted_changes for record in added):
            print(f"{edited} of them were made with uncommitted changes, and are marked so")
    if not assessed and not notes:
        raise InputError(f"{root}: holds no published run to redraw")
    print(write_best_evidence(root, assessed), *notes, sep="\n")
    print(f"Report: {root / 'report.html'}")
