"""The paper's claims as contrasts on held-out questions, for each model and data set apart."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from operator import itemgetter

from pos2distill.experiments.cells import kinds_of_placement, marks_of
from pos2distill.experiments.procedures import REASON, Reasoning
from pos2distill.experiments.protocol import is_trained
from posbias.errors import InputError
from posbias.evaluation.costs import item_count
from posbias.evaluation.marks import Reading
from posbias.evaluation.sweep import Sweep
from posbias.experiments.runs.sweeps import CuredSweep, CuredTest
from posbias.experiments.tables.contrasts import Contrasts, difference, mean_difference
from posbias.experiments.tables.declarations import Central, Claim, Part, Row, Tables, Values, claim
from posbias.tasks.task import choose_positions

R1, R2 = "Pos2Distill", "R2"  # as the rows' roles name them
RETRIEVAL_TABLES = ("table1", "table7", "table10", "teachers")
REASONING_TABLES = ("table5", "table8", "table12")

# Where the paper's own values go against a claim, the claim is not made.
FIRST_IS_NOT_BEST = ("Qwen2.5-32B on NQ",)  # nor is it in Table 10
NO_MORE_EVEN = ("Mistral-7B on TQA",)
NO_GAIN_FROM_LITTLE_DATA = ("Mistral on WebQ",)

# Every seed of a training is tested on the base model's questions.
RETRIEVAL = Contrasts("accuracy", marks_of, by_seed=False, is_trained=is_trained)
REASONING = replace(RETRIEVAL, metric="exact_match")


def first_beats_each(subject: str, base: Row) -> Iterator[Part]:
    sweep = Sweep.model_validate(base.runs[0].settings)
    if base.records:
        positions = list(marks_of(base.records).positions)
    elif sweep.items:
        positions = choose_positions(sweep.positions, sweep.items)
    else:  # only the file says how many items there are
        yield Part("first − other positions", None, subject=subject)
        return
    if positions[0] == 1:
        for index, position in enumerate(positions[1:], 1):
            yield RETRIEVAL.gap(subject, f"first − position {position}", base, [0], [index])


@claim("Retrieval is best with the gold document first.")
def first_is_best(tables: Tables) -> Iterator[Part]:
    for subject, rows in tables.subjects("table1", "table7", "teachers", having=["base"]).items():
        if subject not in FIRST_IS_NOT_BEST:
            yield from first_beats_each(subject, rows["base"])


@claim("Reasoning is best with the two hops side by side, in order and last.")
def _last_is_best(tables: Tables) -> Iterator[Part]:
    for subject, rows in tables.subjects(*REASONING_TABLES, having=["base"]).items():
        placements = Reasoning.model_validate(rows["base"].runs[0].settings).task.placements
        kinds = kinds_of_placement(placements)
        best = max(kinds.get("Conn. avg", [0]), key=placements.__getitem__)
        for kind, numbers in kinds.items():
            if others := [number for number in numbers if number != best]:
                label = f"side by side and last − {kind}"
                yield REASONING.gap(subject, label, rows["base"], [best], others)


def _beats(tables: Tables, names: Sequence[str], ours: str, rival: str) -> Iterator[Part]:
    contrasts = REASONING if ours == R2 else RETRIEVAL
    for subject, rows in tables.subjects(*names, having=[ours, rival]).items():
        yield contrasts.mean_lead(subject, f"{ours} − {rival}", rows[ours], rows[rival])


@claim(
    "R1 lifts accuracy.",
    central=Central(
        "Mistral-7B on NQ",
        mean_difference(
            Row("table1", "NQ: Mistral-7B +Pos2Distill"),
            Row("table1", "NQ: Mistral-7B"),
            "accuracy",
        ),
    ),
)
def r1_lifts(tables: Tables) -> Iterator[Part]:
    return _beats(tables, RETRIEVAL_TABLES, R1, "base")


@claim("R1 evens out accuracy over positions.")
def r1_evens_out(tables: Tables) -> Iterator[Part]:
    for subject, rows in tables.subjects(*RETRIEVAL_TABLES, having=[R1, "base"]).items():
        if subject not in NO_MORE_EVEN:
            yield RETRIEVAL.evener(subject, "spread of base − of R1", rows[R1], rows["base"])


@claim("R1 beats SFT.")
def r1_beats_sft(tables: Tables) -> Iterator[Part]:
    yield from _beats(tables, ["table1"], R1, "SFT")
    for part in _beats(tables, ["teachers"], R1, "Anchored SFT"):
        yield replace(part, subject=f"{part.subject}, against anchored SFT")


@claim("The anchor protects the teacher's position.")
def _anchor_protects(tables: Tables) -> Iterator[Part]:
    for subject, rows in tables.subjects("table3", having=[R1, "KL+Align"]).items():
        sides = rows[R1], rows["KL+Align"]
        formula = difference(*sides, "1", "accuracy")
        label = "with the anchor − without, first position"
        yield RETRIEVAL.lead(subject, label, *sides, formula, itemgetter(0))
    # There the rival lacks the alignment too.
    for subject, rows in tables.subjects("teachers", having=[R1, "KL"]).items():
        label = "R1 − plain KL, at the teacher's position"
        on = f"{subject}, against plain KL"
        yield RETRIEVAL.lead(on, label, rows[R1], rows["KL"], None, _at_teachers(rows[R1]))


def _at_teachers(row: Row) -> Reading:
    test = CuredTest.model_validate(row.runs[0].settings)
    position = test.cures[0].options["teaching"]["teacher_position"]
    positions = choose_positions(test.task.positions, item_count(test.task))
    if position not in positions:
        raise InputError(f"{row.table}: test the teacher's position, {position}, too")
    return itemgetter(positions.index(position))


@claim("R1's gain lasts in longer contexts than it was trained on.")
def _lasts(tables: Tables) -> Iterator[Part]:
    """Table 2 trains on its first length."""
    return iter(list(_beats(tables, ["table2"], R1, "base"))[1:])


@claim("R1 needs few questions.")
def _needs_little(tables: Tables) -> Iterator[Part]:
    bases = tables.subjects("table1", having=["base"]).values()
    base_of = {rows["base"].runs[0].settings: rows["base"] for rows in bases}
    for subject, rows in tables.subjects("figure5", having=[R1]).items():
        by_size = rows[R1].by_column()
        size = min(by_size, key=int)
        base = base_of.get(CuredSweep.model_validate(by_size[size].runs[0].settings).task)
        if base and subject not in NO_GAIN_FROM_LITTLE_DATA:
            yield _gain_from(subject, size, by_size[size], base)


def _gain_from(subject: str, size: str, trained: Row, base: Row) -> Part:
    def formula(values: Values) -> float:
        return values.at(trained, size, "accuracy") - values.at(base, "Avg", "accuracy")

    return RETRIEVAL.lead(subject, f"R1 on {size} prompts − base", trained, base, formula)


@claim("R2 evens out exact match over placements of the hops.")
def _r2_evens_out(tables: Tables) -> Iterator[Part]:
    for subject, rows in tables.subjects(*REASONING_TABLES, having=[R2, "base"]).items():
        yield REASONING.evener(subject, "spread of base − of R2", rows[R2], rows["base"])


def _helps_the_other(text: str, method: str, on_reasoning: bool) -> Claim:
    def parts(tables: Tables) -> Iterator[Part]:
        for model, rows in tables.subjects("table6", having=[method, "base"]).items():
            bases = rows["base"].by_column()
            for task, ours in rows[method].by_column().items():
                if (ours.runs[0].procedure is REASON) == on_reasoning:
                    formula = difference(ours, bases[task], task, "accuracy")
                    label = f"{method} − base"
                    yield RETRIEVAL.lead(f"{model} on {task}", label, ours, bases[task], formula)

    return claim(text)(parts)


def _lead(text: str, names: Sequence[str], ours: str, rival: str) -> Claim:
    return claim(text)(lambda tables: _beats(tables, names, ours, rival))


CLAIMS = (
    r1_lifts,
    r1_evens_out,
    r1_beats_sft,
    _lead("R1 beats SeqKD.", ["table1"], R1, "SeqKD"),
    first_is_best,
    _last_is_best,
    _lead("Alignment adds to plain KL.", ["table3"], "KL+Align", "KL"),
    _lead("The anchor adds to KL with alignment.", ["table3"], R1, "KL+Align"),
    _anchor_protects,
    _lasts,
    _needs_little,
    _lead("R2 lifts exact match.", REASONING_TABLES, R2, "base"),
    _r2_evens_out,
    _helps_the_other("R1 also helps reasoning.", R1, on_reasoning=True),
    _helps_the_other("R2 also helps retrieval.", R2, on_reasoning=False),
)
