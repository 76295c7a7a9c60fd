"""Somebody else's paper, written as the docs of 0.1.0 say, after the changelog's upgrade steps."""

from operator import itemgetter
from pathlib import Path

from posbias.cli.options import new_app
from posbias.cli.reproduce import reproduce_command
from posbias.console import run_command
from posbias.errors import InputError
from posbias.evaluation.intervals import Estimate
from posbias.evaluation.marks import contrast
from posbias.evaluation.scores import Scores
from posbias.evaluation.sweep import Sweep
from posbias.evaluation.work import Work
from posbias.experiments.runs.run import Outcome, Procedure, Run
from posbias.experiments.runs.sweeps import Runs
from posbias.experiments.tables.declarations import (
    Cell,
    Chart,
    Claim,
    Evidence,
    Figure,
    Noise,
    Paper,
    Part,
    Plan,
    Table,
)
from posbias.experiments.tables.evidence import numbers
from posbias.settings import Settings


class Coin(Settings):
    heads: int  # of 100 tosses


class Config(Settings):
    coins: dict[str, Coin]
    sweep: Sweep


def toss(tasks):
    for task in tasks:
        (task.folder / "tosses.txt").write_text("1" * task.settings.heads)
        yield Outcome(task, {"tosses": 100}, 0.0, "cpu")


def count(tasks):
    for task in tasks:
        (tossed,) = task.needs
        tosses = (tossed.folder / "tosses.txt").read_text().ljust(tossed.result["tosses"], "0")
        yield Outcome(task, {"heads": [100 * int(side) for side in tosses]}, 0.0, "cpu")


def check(coin, data):
    if coin.heads > 100:
        raise InputError("more heads than tosses")


def work(coin):
    return Work(jax_flop=1e9)


TOSS = Procedure("coins.toss", "coins:toss", Coin, work=work, check="coins:check")
COUNT = Procedure("coins.count", "coins:count", Coin, work=work)


def coin_cells(evidence: Evidence):
    for row, records in evidence.items():
        mean = sum(records[0].result["heads"]) / 100
        noise = Noise(sampling=1.0, paper_sampling=1.0, over_seeds=0.0, paper_seeds=1, widest=10.0)
        yield Cell(row, "heads", "percent", Estimate(mean, mean - 2, mean + 2), 100, 1, noise)


def sweep_cells(evidence: Evidence):
    for row, records in evidence.items():
        scores = Scores.model_validate(records[0].result)
        for position, estimate in scores.curve().items():
            yield Cell(row, str(position), "accuracy", estimate, n=scores.questions, seeds=1)


def plan(config: Config, data: Path | None) -> Plan:
    rows = {
        row: [Run(COUNT, coin, 0, "count", data, needs=(Run(TOSS, coin, 0, "toss"),))]
        for row, coin in config.coins.items()
    }
    sweeps = {"model": [Runs(data).sweep(config.sweep)]}
    curve = Chart("curve", "position", "accuracy (%)", limits=(0, 100))
    tables = [
        Table(
            name="heads", title="Heads", rows=rows, cells=coin_cells, chart=Chart("bars", "", "")
        ),
        Table(
            name="sweep", title="Sweep", rows=sweeps, cells=sweep_cells, chart=curve, note="Ours"
        ),
    ]
    figure = Figure(
        name="tosses",
        title="The bent coin's tosses",
        rows={"bent": rows["bent"]},
        data=lambda evidence: [{"side": side} for side in evidence["bent"][0].result["heads"]],
        draw=lambda figure, data: figure.subplots().plot([point["side"] for point in data]),
    )
    return Plan(scope="two coins", tables=tables, figures=[figure])


def beats(first, second):
    def parts(tables):
        records = [tables.get("heads", {}).get(row) for row in (first, second)]
        effect = all(records) and contrast(
            *(numbers(r, itemgetter("heads"), (0, 100)) for r in records)
        )
        yield Part(f"{first} − {second}", effect or None)

    return parts


PAPER = Paper(
    package="coins",
    title="On bent coins",
    citation="An invented paper",
    claims=(
        Claim("The bent coin shows more heads.", beats("bent", "fair")),
        Claim("The fair coin shows more heads.", beats("fair", "bent")),
    ),
    reference=Path(__file__).with_name("reference.csv"),
    config=Config,
    plan=plan,
)

app = new_app("On bent coins.")
app.command("reproduce")(reproduce_command("coins"))


def main():
    run_command(app)
