"""The rule for values, on simulated runs of the real tables of `headline` and `paper`.

Fair noise is sampling on both sides, and a training that varies by a tenth of the cap on width,
which is one point of accuracy. The theory paper's gaps run from 0 to 1, so a point of them is 0.01.
"""

from collections import Counter
from functools import cache
from types import SimpleNamespace

import numpy as np
import pytest

from emergence_theory.network.setup import GAPS
from posbias.experiments.tables.comparison import assess_table
from posbias.experiments.tables.reference import read_reference
from posbias.experiments.tables.scales import load_scale
from posbias.experiments.tables.verdicts import most_by_chance
from posbias.tasks.task import choose_positions

PACKAGES = ("emergence_theory", "lpes", "pos2distill", "where_is_answer")
POINT = {"gap": 0.01, "sink_percent": 1, "accuracy": 1, "exact_match": 1, "f1": 1, "score": 1}
POINT |= {"accuracy_gain": 1}
SUMMARIES = ("Avg", "avg", "Gap", " all")  # these follow from a row's other cells
QUESTIONS, QUESTIONS_A_SENTENCE, SEQUENCES = 500, 265, 10_000
LPES_BASE = 50.0  # its paper's gain on key-value lists is known, and neither accuracy is
scale_named = cache(load_scale)


def answers(percent, ease):
    """Right for the easiest questions. All seeds of a run share `ease`, as they share a test."""
    return (ease < percent / 100).astype(int)


class Sweeps:
    """The runs of `lpes` and `pos2distill`: a slot is a position, a placement or a kind of hop."""

    def __init__(self, run):
        self.kind = run.procedure.name.rpartition(".")[2]
        own = run.settings
        task = own if hasattr(own, "suite") else getattr(own, "task", own)
        cures = {cure.name for cure in getattr(run.settings, "cures", ())}
        self.is_trained = bool(cures & {"sft", "pos2distill", "pos2distill-r2"})
        self.is_benchmark = hasattr(task, "suite")
        self.groups = []
        if self.is_benchmark:
            self.slots = ["all"]
        elif self.kind == "reasoning":
            self.slots = [f"[{a},{b}]" for a, b in task.placements]
            if not self.slots:
                kinds = {"hotpotqa-dev": ["bridge", "comparison"], "2wiki-dev": ["2-hop", "4-hop"]}
                self.slots = self.groups = kinds.get(task.data, ["2-hop", "3-hop", "4-hop"])
        else:
            self.slots = list(map(str, choose_positions(task.positions, task.items)))
        self.questions = QUESTIONS // max(1, len(self.groups))

    def result(self, percents, ease):
        marks = ["".join(map(str, row)) for row in answers(percents[:, None], ease)]
        if self.is_benchmark:
            return {"correct": marks[0]}
        if self.groups:
            groups = np.repeat(self.groups, self.questions).tolist()
            return {"correct": {"given": "".join(marks)}, "groups": groups}
        return {"correct": dict(zip(self.slots, marks, strict=True)), "groups": ["2-hop"]}


class Exams:
    """The runs of `where_is_answer`: a slot is a sentence."""

    is_trained = True
    questions = QUESTIONS_A_SENTENCE

    def __init__(self, run):
        data = run.settings.lesson.data
        facts = data.people.facts if data.people else {"wiki2023": 6}.get(data.published, 5)
        self.slots = list(range(1, facts + 1))

    def result(self, percents, ease):
        marks = (100 * answers(percents[:, None], ease)).ravel()
        result = dict.fromkeys(("exact_match", "f1", "log_likelihood"), marks)
        return result | {
            "positions": np.repeat(self.slots, self.questions),
            "documents": [0.0],
            "first_sentences": [0.0],
        }


def record(run, result):
    settings = run.settings.model_dump(mode="json")
    return SimpleNamespace(
        procedure=run.procedure.name, settings=settings, seed=run.seed, inputs={}, result=result
    )


def language_records(table, row, runs, values, lower, random):
    """The seeds of one test. The paper's values are those of another sample and training."""
    world = (Exams if hasattr(runs[0].settings, "lesson") else Sweeps)(runs[0])
    slots = len(world.slots)
    blank = record(runs[0], world.result(np.zeros(slots), np.ones((slots, world.questions))))
    cells = list(table.cells({row: [blank]}))
    own = [c for c in cells if c.metric == cells[0].metric and not c.column.endswith(SUMMARIES)]
    if len(own) != slots:
        own = cells[:1] * slots
    addresses = [(table.name, row, cell.column, cell.metric) for cell in own]
    average = values.get((table.name, row, "Avg", cells[0].metric), LPES_BASE)
    gain = values.get((table.name, f"{row} minus base", "Avg", "accuracy_gain"))
    if gain is not None:
        average += gain - lower
    printed = np.array([values.get(address, average) for address in addresses])

    training = float(world.is_trained)
    theirs = np.sqrt(printed * (100 - printed) / world.questions + training**2)
    is_lowered = table.name != "kv"  # there only the gain is
    truth = printed + random.normal(0, theirs) - lower * is_lowered
    ease = random.random((slots, world.questions))
    trainings = (truth + random.normal(0, training, slots) for _ in runs)
    return [record(r, world.result(t, ease)) for r, t in zip(runs, trainings, strict=True)]


def theory_records(table, row, runs, values, lower, random):
    def shares(percents, sets=1):
        percents = np.clip(percents, 0, 100)
        return random.binomial(sets * SEQUENCES, percents / 100) / (sets * SEQUENCES) * 100

    def gaps(true, sets=1):
        """[gap, 2] accuracies. Training varies by half a point: a tenth of the cap of 0.05."""
        true = true + random.normal(0, 0.5 / sets**0.5, len(true))
        return shares(np.stack([50 + true / 2, 50 - true / 2], axis=1), sets) / 100

    def sinks(true):
        return shares(true + random.normal(0, 0.5, len(true)) * (true > 0))

    gap = np.array([100 * values.get((table.name, row, name, "gap"), 0) for name in GAPS])
    gap = 100 * np.subtract(*gaps(gap, sets=5).T) - lower
    tokens = [(table.name, row, str(token), "sink_percent") for token in range(1, 18)]
    sink = sinks(np.array([values.get(address, 0) for address in tokens])) - lower
    return [
        record(
            run,
            {
                "accuracies": dict(zip(GAPS, gaps(gap), strict=True)),
                "sinks": dict.fromkeys(("by_sequence", "by_row"), sinks(sink)),
            },
        )
        for run in runs
    ]


def simulate(scale, package, lower=0, seeds=None, repeat=0):
    """Each table of accuracies with its evidence, where our true values lie `lower` points down."""
    loaded = scale_named(scale)
    reference = read_reference(loaded.papers[package].reference)
    values = {address: float(paper.value) for address, paper in reference.items()}
    random = np.random.default_rng([repeat, PACKAGES.index(package)])
    make = theory_records if package == "emergence_theory" else language_records
    with_accuracies = {table for table, _, _, metric in reference if metric in POINT}
    for table in loaded.plan(package).tables:
        if table.name not in with_accuracies:
            continue
        evidence = {}
        for row, runs in table.rows.items():
            tests = {}
            for run in runs:
                tests.setdefault(run.setup, []).append(run)
            made = (make(table, row, t[:seeds], values, lower, random) for t in tests.values())
            evidence[row] = [one for records in made for one in records]
        yield table, evidence, reference


def accuracies(*arguments, **options):
    """The comparable ones. A simulated question has one score, so F1 repeats exact match."""
    return [
        cell
        for table, evidence, reference in simulate(*arguments, **options)
        for cell in assess_table(table, evidence, reference)
        if cell.metric in POINT.keys() - {"f1"} and cell.paper and cell.ours and cell.ours.noise
    ]


def repeated(scale, package, **options):
    """Small tables are simulated until they give enough values for a share."""
    found, repeat = [], 0
    while len(found) < 100:
        found += accuracies(scale, package, repeat=repeat, **options)
        repeat += 1
    return found


def shares_of(cells):
    counts = Counter(cell.verdict for cell in cells)
    return counts["matches"] / len(cells), counts["differs"] / len(cells)


@pytest.mark.parametrize("package", PACKAGES)
@pytest.mark.parametrize(("scale", "seeds"), [("headline", 1), ("paper", 1), ("paper", None)])
def test_the_papers_values_with_fair_noise_match(scale, seeds, package):
    matches, differs = shares_of(repeated(scale, package, seeds=seeds))
    assert matches >= 0.85
    assert differs <= 0.05


@pytest.mark.parametrize("package", PACKAGES)
@pytest.mark.parametrize("scale", ["headline", "paper"])
def test_values_twenty_points_lower_differ(scale, package):
    """At `headline` LPES has only a gain, and no gap passes 0.3, so there all values count."""
    cells = repeated(scale, package, lower=20)
    high = [cell for cell in cells if float(cell.paper.value) > 30 * POINT[cell.metric]]
    _, differs = shares_of(high or cells)
    assert differs >= 0.9


@pytest.mark.parametrize("package", PACKAGES)
def test_no_verdict_changes_when_other_rows_are_run(package):
    """A gain needs its base row too, so it is absent from a row alone."""
    checked = 0
    for table, evidence, reference in simulate("paper", package, lower=6):
        together = assess_table(table, evidence, reference)
        judged = {(c.row, c.column, c.metric): (c.verdict, c.tolerance) for c in together}
        for row in list(evidence)[:3]:
            for cell in assess_table(table, {row: evidence[row]}, reference):
                if cell.ours and cell.tolerance:
                    assert (cell.verdict, cell.tolerance) == judged[row, cell.column, cell.metric]
                    checked += 1
    assert checked >= 5


def test_a_faithful_table_rarely_has_more_differing_values_than_chance_explains():
    def is_beyond_chance(repeat):
        cells = accuracies("headline", "pos2distill", repeat=repeat)
        return sum(cell.verdict == "differs" for cell in cells) > most_by_chance(len(cells))

    assert sum(map(is_beyond_chance, range(40))) <= 4
