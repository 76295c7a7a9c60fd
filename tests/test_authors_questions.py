"""At `paper`, the tests ask the authors' questions, and nothing is fitted on those."""

import json

import pytest

from pos2distill.r1.prepare import training_trials
from pos2distill.settings import R1, R1Teaching
from posbias.errors import InputError
from posbias.evaluation.sweep import Sweep
from posbias.experiments.tables.scales import load_scale
from posbias.settings import validate
from posbias.tasks.questions import split_of
from posbias.tasks.task import open_task

TEXTS = [f"Who keeps box {number}?" for number in range(120)]
ENDS = {"first": TEXTS[:30], "last": TEXTS[-30:]}


def sweep_on(folder, texts, side):
    rows = [
        {"question": text, "answer": "Ann", "gold": f"Ann, {n}.", "distractors": list("bcdef")}
        for n, text in enumerate(texts)
    ]
    (path := folder / "questions.jsonl").write_text("\n".join(map(json.dumps, rows)))
    return Sweep(model="tiny:llama", data=str(path), test_questions=(side, 30), limit=500)


def asked(sweep, split):
    return [question.text for question in open_task(sweep).questions_in(split, 0)]


@pytest.mark.parametrize("side", ENDS)
@pytest.mark.parametrize("test_split_only", [True, False])
def test_one_end_is_the_test_and_leaves_the_other_splits(tmp_path, side, test_split_only):
    sweep = sweep_on(tmp_path, TEXTS, side).changed(test_split_only=test_split_only)
    assert asked(sweep, "test") == ENDS[side]
    assert asked(sweep.changed(limit=4), "test") == ENDS[side][:4]
    for split in ("train", "search"):
        by_hash = [text for text in TEXTS if split_of(text) == split]
        assert set(by_hash) & set(ENDS[side])
        assert asked(sweep, split) == [text for text in by_hash if text not in ENDS[side]]


def test_r1_trains_on_no_test_question_however_it_is_spelt(tmp_path):
    respelt = [text.upper().replace("?", " !") for text in ENDS["last"]]
    sweep = sweep_on(tmp_path, [*respelt, *TEXTS], "last")
    trials = training_trials(R1(task=sweep, teaching=R1Teaching(questions=300)), seed=0)
    taught = {trial.parts.question for trial in trials}
    assert taught == {text for text in TEXTS[:-30] if split_of(text) == "train"}


def test_generated_lists_have_no_end():
    with pytest.raises(InputError, match="test_questions go with a file"):
        validate(Sweep, {"model": "m", "test_questions": ["last", 500]})


@pytest.mark.parametrize("scale", ["headline", "paper"])
def test_every_test_on_nq_asks_its_authors_end_and_no_fit_has_seen_that(scale):
    """The benchmark's three files hold the same questions, in one order."""
    authors = {"lpes": ("first", 500), "pos2distill": ("last", 500), "position_bias": ("last", 500)}
    checked = 0
    for package, plan in load_scale(scale).plans.items():
        for run in plan.runs:
            sweeps = [getattr(run.settings, "task", run.settings)]
            sweeps += [cure.fitted_on for cure in getattr(run.settings, "cures", ())]
            for sweep in sweeps:
                if getattr(sweep, "data", None) in ("nq-10", "nq-20", "nq-30"):
                    assert sweep.test_questions == authors[package]
                    checked += 1
    assert checked
