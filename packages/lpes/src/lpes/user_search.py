"""`lpes search`: the search, then the model with and without its scales on held-out questions."""

import time

from lpes.cli import SearchOptions
from lpes.cure import LPES
from lpes.drawings import curve_data, draw_curves, draw_fitness, fitness_data
from lpes.search.found import Found
from lpes.search.settings import Strategy
from posbias.cli.cure_runs import CureRuns
from posbias.cli.resolving import check_folder, origin_of, subject_and_task
from posbias.console import say
from posbias.cures.cure import SCALES
from posbias.errors import InputError
from posbias.evaluation.sweep import Sweep, Trials
from posbias.files import set_aside
from posbias.models.scales_file import write_scales_for
from posbias.output_folder import owning
from posbias.reports.canvas import inline
from posbias.reports.outputs import write_images
from posbias.reports.pages import PAGE, Report
from posbias.settings import given_fields, validate

COMMAND = "lpes search"
FILES = (SCALES, PAGE, "summary.csv", "history.csv", "curve.csv", "curve.svg", "curve.pdf")


def search_and_test(options: SearchOptions) -> str:
    """Returns a summary for the terminal."""
    out, seed = options.out, options.seed
    started = time.monotonic()
    check_folder(options, COMMAND)
    cure = LPES(strategy=validate(Strategy, given_fields(Strategy, options)))
    subject, task = subject_and_task(options)
    if obstacle := cure.obstacle(subject):
        raise InputError(obstacle)
    Trials(task, seed, "test", subject).check()  # a fault there must not wait for the search

    runs = CureRuns("lpes", subject, task, out, seed, strategy=cure.strategy)
    with owning(out, COMMAND):
        say("Searching")
        found = Found(**runs.complete(runs.fit, journals=out))
        is_unchanged = set(found.scales) == {1.0}
        change = runs.before_and_after("scaled", is_unchanged)
        words = change.words
        if is_unchanged:
            words = "No candidate beat the base model in the search, so all scales are 1."

        sweep = Sweep.of(subject, task)
        origin = origin_of(subject, started)
        layers = curve_data({"found": found})
        history = [
            {**dict(tried), "points": " ".join(f"{x + 1}:{y:g}" for x, y in tried.points)}
            for tried in found.tried
        ]
        curve = [{key: row[key] for key in row if key != "search"} for row in layers]
        report = Report(
            text=f"{change.table()}\n\n{words}\nScales: {out / SCALES}",
            template="search.html",
            package="lpes",
            page={"task": sweep, "strategy": cure.strategy, "found": found}
            | {"change": change, "words": words, "origin": origin}
            | {"curve_image": inline(lambda figure: draw_curves(figure, layers))}
            | {"fitness_image": inline(lambda f: draw_fitness(f, fitness_data({"found": found})))},
            tables={"summary.csv": change.rows(), "history.csv": history, "curve.csv": curve},
        )
        set_aside(out, FILES)
        write_images(out / "curve", lambda figure: draw_curves(figure, layers))
        settings = {"task": sweep.model_dump(mode="json"), **cure.model_dump(mode="json")}
        write_scales_for(
            subject.source,
            out / SCALES,
            found.scales,
            held_out=change.verdict(),
            search=settings | {"seed": seed, "range": found.span},
            provenance=origin.model_dump(mode="json"),
        )
        return report.write(out)
