"""The reference values, and the tables and claims on made-up records."""

from statistics import fmean

import pytest
import torch

from pos2distill.analysis import attention_by_item
from pos2distill.experiments import PAPER
from pos2distill.experiments.plan import plan
from posbias.evaluation.sweep import Sweep, Trials
from posbias.experiments.runs.provenance import provenance
from posbias.experiments.runs.run import Record
from posbias.experiments.tables.comparison import compare
from posbias.experiments.tables.reference import read_reference
from posbias.experiments.tables.scales import load_scale
from posbias.models.attention import last_attention
from posbias.models.tiny import tiny_model
from posbias.tasks.task import choose_positions

ORIGIN, REFERENCE = provenance("cpu", 0), read_reference(PAPER.reference)
OTHER_PEOPLES = ("SEALONG", "LongFaith")


def test_every_average_that_its_cells_do_not_give_is_marked():
    checked = 0
    for (table, row, column, _), average in REFERENCE.items():
        if column == "Avg":
            own = (
                v
                for a, v in REFERENCE.items()
                if a[:2] == (table, row) and a[2] not in ("Avg", "Gap")
            )
            assert (
                average.doubt
                or abs(fmean(float(v.value) for v in own) - float(average.value)) < 0.101
            )
            checked += 1
    assert checked > 80


def right_of_twenty(run, number, places):
    """A world in which the paper is right: each part of a method adds to it."""
    cures = {cure.name: cure.cure for cure in getattr(run.settings, "cures", ())}
    r1, r2 = cures.get("pos2distill"), cures.get("pos2distill-r2")
    best = number == (places.index("[17,18]") if "[17,18]" in places else 0)
    if r1 and r1.teaching.target == "distribution":
        return 14 + 2 * r1.teaching.align + 2 * (r1.teaching.anchor > 0)
    return 18 if r2 else 12 if best else 6


def record(run, right):
    task = getattr(run.settings, "task", run.settings)
    kind = run.procedure.name.rpartition(".")[2]
    result = {"kl": [0.1] * 10} if kind == "divergence" else {}
    if kind == "perplexity":
        result = {name: [[1.5] * 20] for name in ("sink", "recent", "SFT label")}
    elif kind in ("sweep", "cured", "reasoning"):
        if kind == "reasoning":
            places = [f"[{a},{b}]" for a, b in task.placements] or ["given"]
            groups = (
                ["bridge", "comparison"] if "hotpot" in task.data else ["2-hop", "3-hop", "4-hop"]
            )
            result["groups"] = (groups * 500)[:500]
        else:
            places = list(map(str, choose_positions(task.positions, task.items)))
        counts = [right(run, number, places) for number in range(len(places))]
        result["correct"] = {
            p: ("1" * n + "0" * (20 - n)) * 25 for p, n in zip(places, counts, strict=True)
        }
    return Record(
        procedure=run.procedure.name,
        settings=run.settings.model_dump(mode="json"),
        seed=run.seed,
        key=run.setup,
        inputs={},
        provenance=ORIGIN,
        result=result,
    )


def judged(right):
    return compare(
        load_scale("paper"), "pos2distill", lambda runs: [record(r, right) for r in runs]
    )


@pytest.mark.parametrize(
    ("scale", "checkpoints", "cures"),
    [
        ("paper", {}, [["pear"]]),
        ("smoke", {}, [["pear"]]),
        ("small", {}, []),
        ("small", {"PEAR": {"model": "own"}}, [[]]),
        ("paper", {"PEAR": {"model": "own"}}, [[]]),
    ],
)
def test_pears_row_is_the_cure_unless_a_checkpoint_is_given(scale, checkpoints, cures):
    config = load_scale(scale).configs["pos2distill"].changed(checkpoints=checkpoints)
    (table,) = (table for table in plan(config, None).tables if table.name == "table10")
    settings = [run.settings for run in table.rows.get("PEAR", [])]
    assert [[cure.name for cure in getattr(own, "cures", ())] for own in settings] == cures
    assert not checkpoints or settings[0].model == "own"


def test_the_paper_scale_fills_every_cell_and_its_claims_can_hold():
    comparison = judged(right_of_twenty)
    unfilled = {cell.row for cell in comparison.cells if cell.verdict == "not run"}
    assert [row for row in unfilled if not any(name in row for name in OTHER_PEOPLES)] == []
    assert {claim.verdict for claim in comparison.claims} == {"holds"}

    cells = {(cell.table, cell.row, cell.column): cell for cell in comparison.cells}
    assert cells["table1", "WebQ: Mistral-7B", "Avg"].ours.estimate.value == pytest.approx(36)
    assert cells["table1", "WebQ: Mistral-7B", "Avg"].verdict == "inconclusive"  # it is doubtful
    assert cells["table10", "PEAR", "Avg"].verdict == "differs"  # so it counts as comparable
    assert cells["table1", "WebQ: Mistral-7B", "5"].verdict == "differs"
    assert cells["table5", "Qwen2.5-7B", "Conn. avg"].ours.estimate.value == pytest.approx(37.5)
    assert cells["table5", "Qwen2.5-7B", "Gap"].ours.estimate.value == pytest.approx(30)


def test_every_claim_of_a_gain_fails_in_the_opposite_world():
    comparison = judged(lambda *place: 20 - right_of_twenty(*place))
    evenness = {2, 13}  # a mirrored curve is as even
    assert {c.number for c in comparison.claims if c.verdict != "fails"} == evenness


def test_evenness_fails_where_only_the_trained_models_are_uneven():
    def right(run, number, places):
        return 18 if number == 0 and getattr(run.settings, "cures", ()) else 10

    comparison = judged(right)
    assert {c.verdict for c in comparison.claims if c.number in (2, 13)} == {"fails"}


def test_each_model_and_data_set_has_a_verdict_of_its_own():
    def only_on_lists(run, number, places):
        is_on_lists = not getattr(run.settings, "task", run.settings).data
        right = right_of_twenty(run, number, places)
        return right if is_on_lists else 20 - right

    verdicts = {c.subject: c.verdict for c in judged(only_on_lists).claims if c.number == 1}
    assert verdicts["Mistral-7B on KV retrieval"] == "holds"
    assert verdicts["Mistral-7B on NQ"] == "fails"


def test_a_cure_of_ones_own_gets_cells_that_never_pass_for_the_papers():
    table = load_scale("paper").plan("pos2distill").outputs["table1"]
    found = record(table.rows["NQ: Mistral-7B +Ms-PoE"][0], right_of_twenty)
    assert not any(cell.noise for cell in table.cells({"row": [found]}))
    found.settings["cures"][0]["name"] = "pi"
    assert all(cell.noise for cell in table.cells({"row": [found]}))
    found.settings["cures"][0]["name"] = "mine"
    assert [cell.noise for cell in table.cells({"row": [found]})] == [None] * 7


@pytest.mark.parametrize(
    "change",
    [
        {"shuffle_distractors": False},
        {"data": "dpr-webq"},
        {"test_split_only": True},
        {"items": 101},
    ],
)
def test_a_cell_is_compared_only_on_the_authors_file_and_order(change):
    table = load_scale("paper").plan("pos2distill").outputs["table1"]
    found = record(table.rows["WebQ: Mistral-7B"][0], right_of_twenty)
    assert all(cell.noise for cell in table.cells({"row": [found]}))
    found.settings.update(change)
    assert not any(cell.noise for cell in table.cells({"row": [found]}))


def test_no_cure_is_fitted_on_a_file_that_is_tested_whole():
    runs = load_scale("paper").plan("pos2distill").runs
    fitted = [c.fitted_on for r in runs for c in getattr(r.settings, "cures", ()) if c.fitted_on]
    assert {sweep.test_split_only for sweep in fitted if sweep.data} == {True}
    assert not any(str(sweep.data).endswith("-dev") for sweep in fitted)


def test_shuffled_distractors_keep_one_order_at_every_position():
    plain = Sweep(model="tiny:llama", items=12, limit=1)
    usual, shuffled = (
        [trial.parts.items for trial in Trials(sweep, seed=0)]
        for sweep in (plain, plain.changed(shuffle_distractors=True))
    )
    assert shuffled[0][0] == usual[0][0] == shuffled[-1][-1]
    assert shuffled[0][1:] == shuffled[-1][:-1] != usual[0][1:]
    assert set(shuffled[0]) == set(usual[0])


def test_attention_is_summed_over_each_items_tokens():
    trials, model = Trials(Sweep(model="tiny:llama", items=3), seed=0), tiny_model("llama")
    question = next(trials.questions())
    prompt = trials.trial(question, 2).prompt
    attention = last_attention(model, trials.encoder.encode(prompt))[1:]  # then a token a letter
    start = prompt.index('{"') + 2
    sums = torch.stack([part.sum() for part in attention[start : start + 46].split([12, 17, 17])])
    assert attention_by_item(model, trials, question, 2) == pytest.approx(
        (sums / sums.sum()).tolist()
    )


def test_teachers_are_set_against_the_base_model_and_against_r1():
    def right(run, number, places):
        cures = [treatment.cure for treatment in getattr(run.settings, "cures", ())]
        if not cures:
            return (6, 4, 10)[number]
        return 12 if cures[0].teaching.teacher_reads == "gold" else (8, 7, 9)[number]

    table = load_scale("small").plans["pos2distill"].outputs["teachers"]
    evidence = {row: [record(run, right) for run in runs] for row, runs in table.rows.items()}
    cells = {(cell.row, cell.column): cell for cell in table.cells(evidence)}
    base = "NQ: SmolLM2-135M"
    alone = f"{base} +KL, gold alone"
    assert cells[alone, "gain"].estimate.value == pytest.approx(5 * (12 - 20 / 3))
    assert cells[alone, "lead over R1"].estimate.value == pytest.approx(5 * (12 - 8))
    assert cells[f"{base} +Pos2Distill", "last less first, change"].estimate.value == -15
    assert (cells[alone, "gain"].seeds, cells[f"{base} +KL", "gain"].seeds) == (2, 1)
    assert (base, "gain") not in cells
