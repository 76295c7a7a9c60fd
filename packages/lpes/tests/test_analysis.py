"""The analyses against plain NumPy, and the tables and claims on made-up records."""

import numpy as np
import pytest
import torch

from lpes.analysis.attention import attention_by_place
from lpes.analysis.similarity import distances, variations
from lpes.analysis.timing import time_methods
from posbias.errors import InputError
from posbias.experiments.runs.provenance import provenance
from posbias.experiments.runs.run import Record
from posbias.experiments.tables.comparison import compare
from posbias.experiments.tables.scales import load_scale
from posbias.models.tiny import tiny_model
from posbias.rope.patch import patch_rope
from posbias.settings import validate

IDS = list(range(2, 43))
ORIGIN = provenance("cpu", 0)


@torch.no_grad()
def test_distance_is_one_minus_the_correlation_of_similarities():
    model, scales = tiny_model("llama"), (1.0, 1.5, 0.8)

    def structures():
        layers = model(torch.tensor([IDS]), output_hidden_states=True).hidden_states[1:]
        return [np.corrcoef(states[0].numpy())[np.tril_indices(41, -1)] for states in layers]

    base = structures()
    with patch_rope(model, scales=scales):
        agreement = [np.corrcoef(pair)[0, 1] for pair in zip(base, structures(), strict=True)]
    found = distances(model, IDS, {"same": (1, 1, 1), "other": scales})
    assert found == pytest.approx({"same": 0, "other": 1 - np.mean(agreement)}, abs=1e-5)
    assert found["other"] > 0.01


def test_variations_leave_the_plain_layers_and_shuffle_the_same_scales():
    smooth = (1, 1, *np.linspace(1.1, 1.6, 11).round(2))
    found = variations(smooth, 2, np.random.default_rng(0))
    assert {scales[:2] for scales in found.values()} == {(1, 1)}
    assert sorted(found["shuffled"]) == list(smooth)
    assert len(set(found.values())) == 3


@torch.no_grad()
@pytest.mark.parametrize(("family", "changes"), [("llama", {}), ("mistral", {"sliding_window": 9})])
def test_attention_is_the_last_row_of_the_full_maps(family, changes):
    model = tiny_model(family, **changes)
    found = attention_by_place(model, IDS)
    assert model.config._attn_implementation == "sdpa"
    model.set_attn_implementation("eager")
    row = torch.cat(model(torch.tensor([IDS]), output_attentions=True).attentions)[:, :, -1, 1:]
    expected = row.mean(dim=(0, 1)).view(20, 2).mean(dim=1) / row.mean()
    assert found == pytest.approx(expected.tolist(), abs=1e-4)


def test_every_timed_method_generates_as_many_tokens():
    model, passes = tiny_model("llama"), []
    model.generation_config.eos_token_id = list(range(258))
    model.register_forward_hook(lambda *_: passes.append(1))
    methods = {"base": None, "lpes": lambda model: patch_rope(model, scales=[1.2] * 3)}
    assert list(time_methods(model, IDS, 5, methods, turn=1)) == ["base", "lpes"]
    assert len(passes) == 10


def cures(run):
    return [cure.name for cure in getattr(run.settings, "cures", ())]


def judged(scale, right_of_ten, finished=lambda run: True):
    """As if every sweep had finished, with so many right in each ten questions by position."""

    def record(run):
        lpes = cures(run) == ["lpes"]
        sweep = task_of(run)
        marks = {
            position: (("1" * right + "0" * (10 - right)) * 70)[: sweep.limit]
            for position, right in enumerate(right_of_ten[lpes], 1)
        }
        return Record(
            procedure=run.procedure.name,
            settings=run.settings.model_dump(mode="json"),
            seed=0,
            key=run.setup,
            inputs={},
            provenance=ORIGIN,
            result={"items": 5, "correct": marks},
        )

    def lookup(runs):
        return [
            record(run)
            for run in runs
            if run.procedure.name.endswith((".sweep", ".cured")) and finished(run)
        ]

    return compare(load_scale(scale), "lpes", lookup)


@pytest.mark.parametrize(
    ("scaled", "lifts", "most_in_the_middle"),
    [
        ((8, 6, 6, 6, 8), "holds", "holds"),
        ((10, 4, 4, 4, 10), "holds", "fails"),
        ((8, 2, 2, 2, 8), "fails", "fails"),
    ],
)
def test_a_gain_and_its_place_are_separate_claims(scaled, lifts, most_in_the_middle):
    claims = judged("small", {False: (8, 4, 4, 4, 8), True: scaled}).claims
    verdicts = {(claim.number, claim.verdict) for claim in claims if claim.number <= 2}
    assert verdicts == {(1, lifts), (2, most_in_the_middle)}


def task_of(run):
    return getattr(run.settings, "task", run.settings)


@pytest.mark.parametrize(("unfinished", "questions"), [(None, 700), ([], 100), (["lpes"], 100)])
def test_a_claim_counts_once_by_its_largest_finished_test(unfinished, questions):
    def finished(run):
        return task_of(run).limit == 100 or cures(run) != unfinished

    claims = judged("small", {False: (8, 4, 4, 4, 8), True: (8, 6, 6, 6, 8)}, finished).claims

    def sizes(number):
        parts = (claim.weakest for claim in claims if claim.number == number)
        return [{len(record.result["correct"][1]) for record in part.records} for part in parts]

    assert sizes(1) == sizes(2) == [{questions}, {questions}]  # two models
    assert sizes(3) == [{100}]  # the baselines have no larger test
    assert sizes(10) == sizes(11) == [{100 if unfinished == ["lpes"] else 700}]


def test_larger_and_other_tests_search_nothing_anew():
    outputs = load_scale("small", only=["lpes"]).plan("lpes").outputs

    def fits(name):
        return {need.setup for run in outputs[name].runs for need in run.needs}

    for name in ("kv", "control_points", "curve_type", "speed", "representation"):
        assert set() < fits(f"{name}_larger") <= fits(name)
    assert len(fits("carry_over") & fits("kv")) == len(fits("carry_over")) == 2


@pytest.mark.parametrize(("scaled", "verdict"), [(6, "holds"), (2, "fails")])
def test_each_task_that_the_scales_are_carried_to_has_a_verdict(scaled, verdict):
    claims = judged("small", {False: (4, 4, 4), True: (scaled,) * 3}).claims
    assert {(c.subject, c.verdict) for c in claims if c.number == 13} == {
        ("SmolLM2-135M-Instruct on lists of 24 pairs", verdict),
        ("SmolLM2-135M-Instruct on NQ with 5 short passages", verdict),
    }


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"larger": {"kv": 100}}, "kv already has 100 questions"),
        ({"larger": {"speed": 20}}, "speed already has 20 questions"),
        ({"carry_over": {"x": {"model": "other", "items": 5}}}, "x must be on HuggingFaceTB"),
    ],
)
def test_a_further_test_that_is_not_what_it_says_is_refused(changes, message):
    config = load_scale("small", only=["lpes"]).configs["lpes"]
    with pytest.raises(InputError, match=message):
        validate(type(config), dict(config) | changes)


def test_a_baseline_that_has_not_run_leaves_the_other_claims_alone():
    def finished(run):
        return cures(run) != ["moice"] or "vicuna" in run.settings.task.model

    claims = judged("paper", {False: (8, 4, 4, 4, 8), True: (8, 6, 6, 6, 8)}, finished).claims
    assert {claim.verdict for claim in claims if claim.number <= 5} == {"holds"}
    over_moice = {("Vicuna" in c.subject, c.verdict) for c in claims if c.number == 6}
    assert over_moice == {(True, "holds"), (False, "not run")}


def test_only_the_papers_protocol_is_compared_with_its_gain():
    def gain(scale, middle):
        cells = judged(scale, {False: (8, 4, 4, 4, 8), True: (8, *middle, 8)}).cells
        return next(cell for cell in cells if cell.metric == "accuracy_gain" and cell.paper)

    assert gain("paper", (6, 6, 6)).ours.estimate.value == pytest.approx(12)
    assert gain("paper", (6, 6, 6)).verdict == "matches"
    assert gain("paper", (5, 4, 4)).verdict == "differs"
    assert gain("small", (6, 6, 6)).verdict == "not run"
    cells = judged("small", {False: (6,) * 5, True: (6,) * 5}).cells
    assert {c.verdict for c in cells if c.table == "control_points" and c.paper and c.ours} == {
        "not comparable"
    }


def test_the_values_from_ms_poes_code_are_never_compared():
    cells = judged("paper", {False: (6,) * 5, True: (6,) * 5}).cells
    assert {c.verdict for c in cells if c.table.startswith("ms_poe")} == {"not comparable"}


def test_the_paper_scale_has_a_row_for_every_reference_value():
    comparison = compare(load_scale("paper"), "lpes", lambda runs: [])
    for cell in comparison.cells:
        rows = comparison.plan.outputs[cell.table].rows
        assert cell.table == "speed" or cell.row.removesuffix(" minus base") in rows
    assert len(comparison.cells) == 54
