"""Multi-hop questions in each published form, their placements, and R2's examples."""

import json
import re
from collections import Counter
from itertools import islice
from random import Random

import pyarrow
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from pyarrow import parquet

from pos2distill.r2.prepare import prepare_r2, scattered
from pos2distill.r2.prompts import hop_prompt, is_right
from pos2distill.r2.questions import at_its_best, box_questions, cut_to, placed
from pos2distill.r2.readers import read_hop_questions
from pos2distill.r2.settings import HopSweep
from pos2distill.r2.task import MultiHop
from pos2distill.runs.reasoning import run_hop_sweep
from pos2distill.settings import R2, R2Teaching
from posbias.errors import InputError
from posbias.evaluation.evaluate import evaluate
from posbias.journal import Journal
from posbias.models.decoding import Decoding
from posbias.models.function_backend import FunctionBackend
from posbias.models.remembered import generate_once
from posbias.models.subject import Subject
from posbias.models.tiny import tiny_tokenizer
from posbias.tasks.questions import split_of

CPU, TITLES = torch.device("cpu"), ["w", "second", "x", "first", "y"]
ASKED = {"question": "Who?", "answer": "1999"}
HOTPOT = ASKED | {
    "type": "bridge",
    "context": [[title, ["On {question}.", f" It is {title}."]] for title in TITLES],
    "supporting_facts": [["first", 0], ["first", 1], ["second", 0]],
}
ON_THE_HUB = HOTPOT | {
    "context": {"title": TITLES, "sentences": [lines for _, lines in HOTPOT["context"]]},
    "supporting_facts": {"title": ["first", "first", "second"], "sent_id": [0, 1, 0]},
}
MUSIQUE = ASKED | {
    "paragraphs": [
        {"idx": n, "title": title, "paragraph_text": f"On {{question}}. It is {title}."}
        for n, title in enumerate(TITLES)
    ],
    "question_decomposition": [{"paragraph_support_idx": n} for n in (3, 1)],
}
TWO_WIKI = HOTPOT | {"evidences": [], "context": json.dumps(HOTPOT["context"] * 2)}


def read(folder, *records, form="jsonl"):
    path = folder / f"hops.{form}"
    if form == "parquet":
        parquet.write_table(pyarrow.Table.from_pylist(list(records)), path)
    else:
        path.write_text(
            json.dumps(records) if form == "json" else "\n".join(map(json.dumps, records))
        )
    return list(read_hop_questions(path, Counter()))


@pytest.mark.parametrize(
    ("record", "form", "group"),
    [
        (HOTPOT, "json", "bridge"),
        (ON_THE_HUB, "parquet", "bridge"),
        (ON_THE_HUB | {"evidences": [["a"]]}, "parquet", "2-hop"),
        (TWO_WIKI, "jsonl", "2-hop"),
        (MUSIQUE, "jsonl", "2-hop"),
        (MUSIQUE, "parquet", "2-hop"),
    ],
)
def test_every_form_gives_the_same_question(tmp_path, record, form, group):
    ((question, found),) = read(tmp_path, record, form=form)
    assert (found, question.answers) == (group, ("1999",))
    assert [hop.text for hop in question.golds] == [
        f"On {{question}}. It is {t}." for t in ("first", "second")
    ]
    assert [document.title for document in question.as_retrieved()] == TITLES
    assert [document.title for document in cut_to(question, 3).as_retrieved()] == [
        "w",
        "second",
        "first",
    ]
    assert "[5](Title: second) On {question}." in hop_prompt("citation", at_its_best(question)).text


def test_bad_records_are_named_and_unanswerable_ones_are_skipped(tmp_path):
    lacking = HOTPOT | {"supporting_facts": [["absent", 0]]}
    assert read(tmp_path, MUSIQUE | {"answerable": False}, lacking) == []
    with pytest.raises(InputError, match=r"hops\.jsonl, line 2: 'gold' is missing"):
        read(tmp_path, MUSIQUE, ASKED)
    with pytest.raises(InputError, match="line 1: not a record of"):
        read(tmp_path, HOTPOT | {"context": [["title only"]]})
    read(tmp_path, MUSIQUE, form="parquet")
    (path := tmp_path / "hops.parquet").write_bytes(path.read_bytes()[:99])
    with pytest.raises(InputError, match="Parquet file is cut short"):
        list(read_hop_questions(path, Counter()))


@given(st.integers(0, 999), st.integers(1, 20))
def test_generated_questions_can_be_solved_at_any_placement(seed, half):
    question = next(box_questions(facts=2 * half, split="test", seed=seed))
    assert split_of(question.text) == "test"
    placements = scattered(question, 4, Random(seed))
    assert len(set(placements)) == (2 if half == 1 else 4)
    for placement in placements:
        facts = [document.text for document in placed(question, placement).as_retrieved()]
        name = re.search(r"in (\w+)'s", question.text)[1]
        (box,) = re.findall(rf"\b{name} has box (\d+)", " ".join(facts))
        assert re.findall(rf"Box {box} holds (\d+)", " ".join(facts)) == list(question.answers)
        assert [facts[place] for place in placement] == [hop.text for hop in question.golds]


@pytest.mark.parametrize(
    ("chain", "right"),
    [
        ("So. The answer is: 1999.", True),
        ("The answer is: 5. No, **the answer is:**\n1999\nBye", True),
        ("The answer is: in 1999", False),
        ("1999", False),
        ("So the answer is 1999.", True),
        ("The answer is **1999**.", True),
        ("The answer isn't 1999", False),
    ],
)
def test_only_what_follows_the_last_marker_counts(chain, right):
    assert is_right(["1999"], chain) == right


def test_each_question_has_one_chain_under_k_placements(tmp_path):
    task = HopSweep(model="tiny:llama", items=6, max_new_tokens=4)
    plan = R2(task=task, teaching=R2Teaching(questions=2, k=3, keep_wrong=True))
    examples, _ = prepare_r2(plan, tmp_path, 0, CPU)
    assert len({tuple(example.prompt) for example in examples}) == 6
    for number, question in enumerate(islice(box_questions(facts=6, split="train", seed=0), 2)):
        own = examples[3 * number : 3 * number + 3]
        assert len({tuple(example.response) for example in own}) == 1
        assert all(question.text in tiny_tokenizer().decode(example.prompt) for example in own)
    with pytest.raises(InputError, match="only 0 of 10"):
        prepare_r2(plan.changed(teaching=R2Teaching(questions=2)), tmp_path, 0, CPU)


def test_a_sweep_asks_the_test_splits_two_hop_questions_and_counts_what_it_skips(tmp_path):
    texts = [f"Who is {n}?" for n in range(12)]
    three_hops = {"question_decomposition": [{"paragraph_support_idx": n} for n in range(3)]}
    records = [MUSIQUE | {"question": text} for text in texts]
    records += [MUSIQUE | {"question": f"{text},"} | three_hops for text in texts]
    read(tmp_path, *records, MUSIQUE | {"answerable": False})
    sizes = {"items": 4, "placements": [(2, 3), (3, 0)], "max_new_tokens": 2}
    task = HopSweep(model="tiny:llama", data=str(tmp_path / "hops.jsonl"), **sizes)
    result, count = (
        run_hop_sweep(Subject(task), task, tmp_path),
        [*map(split_of, texts)].count("test"),
    )
    assert result["correct"] == {"[2,3]": "0" * count, "[3,0]": "0" * count}
    assert result["skipped"] == {"were marked as unanswerable and were skipped": 1}


def test_a_chain_of_several_lines_is_marked_by_its_end_at_each_placement(tmp_path):
    read(tmp_path, *(MUSIQUE | {"question": f"Who is {n}?"} for n in range(12)))
    sweep = HopSweep(
        model="tiny:llama", data=str(tmp_path / "hops.jsonl"), items=4, placements=[(2, 3), (3, 0)]
    )

    def respond(prompts):
        answers = (1999 if "[4](Title: second)" in prompt else 5 for prompt in prompts)
        return [f"It may be 1999.\nThe answer is: {answer}" for answer in answers]

    subject = Subject(sweep, respond)
    scores = evaluate(subject, MultiHop.for_subject(sweep, subject))
    assert [set(marks) for marks in scores.correct.values()] == [{"1"}, {"0"}]


def test_a_test_that_a_release_left_unfinished_keeps_its_chains(tmp_path):
    sweep = HopSweep(model="tiny:llama", items=4, limit=2, max_new_tokens=2)
    first = next(box_questions(facts=4, split="test", seed=0))
    backend = FunctionBackend(lambda prompts: [f"The answer is: {first.answers[0]}"], 1)
    journal = Journal(tmp_path / "chains.jsonl")
    generate_once(
        lambda: backend, [hop_prompt("boxes", first).text], Decoding(2, ("\n",)), journal, None
    )
    assert run_hop_sweep(Subject(sweep), sweep, tmp_path)["correct"] == {"given": "10"}


def test_a_setting_that_would_do_nothing_is_refused():
    with pytest.raises(ValueError, match="takes no positions"):
        HopSweep(model="tiny:llama", positions=(1,))
