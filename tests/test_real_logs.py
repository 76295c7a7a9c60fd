"""Logs in the shapes that RAGAS, DeepEval and RAGChecker write, and a user's own task."""

import json
import re
import unicodedata
from itertools import count

import pandas as pd
import pytest

import position_bias
from posbias.errors import InputError
from posbias.evaluation.sweep import Sweep
from posbias.experiments.runs.sweeps import SWEEP
from posbias.tasks.question_file import questions_logged_in
from posbias.tasks.questions import Document, Question, split_of
from posbias.tasks.reading.logs import best_support
from posbias.tasks.reading.question_file import NothingToScore, QuestionFile
from posbias.tasks.task import TASKS, Task, TaskSettings, questions_digest

QUESTION = "How do I renew a library card?"
REFERENCE = "Bring a photo ID to the front desk, and pay the fee of 5 euros."
PASSAGES = [
    "A library card lets you borrow ten books. Renew your loans online.",
    "## Renewals\nMembers bring photo ID to the desk at the front. A fee (5 euros) is due.",
    "The front door opens at nine. Lost cards should be reported.",
]
RAGAS = {"user_input": QUESTION, "retrieved_contexts": PASSAGES, "reference": REFERENCE}
DEEPEVAL = {
    "name": "test_case_0",
    "input": QUESTION,
    "actualOutput": "Online.",
    "expectedOutput": REFERENCE,
    "retrievalContext": PASSAGES,
    "metricsData": [{"name": "Faithfulness", "score": 1.0}],
}
SCORES = [{"metric": name, "scores": [1.0]} for name in ("Faithfulness", "Contextual Recall")]
RAGCHECKER = {
    "query_id": "0",
    "query": QUESTION,
    "gt_answer": REFERENCE,
    "response": "Online.",
    "retrieved_context": [{"doc_id": str(n), "text": text} for n, text in enumerate(PASSAGES)],
}
RUN = {"testCases": [DEEPEVAL], "conversationalTestCases": [], "metricsScores": SCORES}
FILES = {
    "ragas.jsonl": json.dumps(RAGAS),
    "ragas.csv": pd.DataFrame([RAGAS | {"faithfulness": 0.5}]).to_csv(),
    ".latest_test_run.json": json.dumps({"testRunData": RUN}),
    "with_link.json": json.dumps({"testRunData": RUN, "testRunLink": "none"}),
    "test_run.json": json.dumps(RUN),
    "checking_inputs.json": json.dumps({"results": [RAGCHECKER], "metrics": {"overall": {}}}),
}


@pytest.mark.parametrize("name", FILES)
def test_the_passage_that_supports_a_sentence_is_the_gold(tmp_path, name):
    (path := tmp_path / name).write_text(FILES[name])
    [question] = file = QuestionFile(path)
    assert (question.text, question.answers, question.ranks) == (QUESTION, (REFERENCE,), (2,))
    assert question.as_retrieved() == list(map(Document, PASSAGES))
    assert "the gold is the passage that holds clearly the most of its words" in file.notes()[0]


@pytest.mark.parametrize(
    ("reference", "passages", "best"),
    [
        ("The mill was built by Ann Lee.", ["Who built the mill? Bo.", "Lee, Ann: builder"], 1),
        ("The mill was built by Ann Lee.", ["The mill was built by Bo Lee.", "Rain."], None),
        ("The mill was built by Ann Lee.", ["Ann Lee did.", "So did Ann Lee."], None),
        ("It went up in the year 1887.", ["That year it rained.", "Finished: 1887"], 1),
        ("Yes, the mill was built.", ["The mill was built.", "Rain."], None),
        ("这座磨坊是李安在清朝建造的。", ["磨坊在河边。", "清朝时，李安建造了这座磨坊。"], 1),
    ],
)
def test_support_must_be_clear(reference, passages, best):
    assert best_support("Who built the mill?", reference, list(map(Document, passages))) == best


def test_a_passage_that_was_retrieved_twice_is_no_rival_of_itself():
    [question] = QuestionFile([RAGAS | {"retrieved_contexts": [*PASSAGES, PASSAGES[1]]}])
    assert question.as_retrieved() == list(map(Document, PASSAGES))


def test_records_that_cannot_be_scored_are_still_offered(tmp_path):
    unsupported = RAGAS | {"user_input": "Dogs?", "reference": "Only guide dogs may come in."}
    blank = [RAGAS | {"user_input": f"{r}?", "reference": r} for r in (None, "", [])]
    rows = [unsupported, unsupported, *blank, {"input": "Hours?", "retrievalContext": PASSAGES}]
    with pytest.raises(NothingToScore, match=r"clearly supports.* 4 of .* no reference answer"):
        QuestionFile(rows)
    (path := tmp_path / "log.json").write_text(json.dumps([*rows, RAGAS]))
    found = list(questions_logged_in(TaskSettings(data=str(path))))
    assert [(q.id, len(q.answers), bool(q.gold)) for q in found] == [
        ("1", 1, False),
        *((str(n), 0, False) for n in range(3, 7)),
        ("7", 1, True),
    ]
    assert {tuple(q.passages) for q in found} == {tuple(map(Document, PASSAGES))}


def test_a_log_of_mixed_lengths_keeps_them():
    def record(n):
        others = [f"Note {n}-{k}." for k in range(2 if n % 5 < 2 else 7 + n % 13)]
        contexts = [f"Box {n} is with keeper{n}x.", *others]
        return {"query": f"Who has box {n}?", "contexts": contexts, "reference": f"keeper{n}x"}

    def reads_the_last_three(prompts):
        ends = (" ".join(re.findall(r"Document \[.*", prompt)[-3:]) for prompt in prompts)
        return ["".join(re.findall(r"keeper\d+x", end)) or "nobody" for end in ends]

    report = position_bias.probe(reads_the_last_three, data=list(map(record, range(50))))
    curve = [round(found.value) for found in report.scores.curve("guarded").values()]
    assert (curve[:3], curve[-1]) == ([40, 40, 40], 100)
    assert re.search(r"own order\D*40", str(report)), str(report)
    assert "its own passages, from 3 to 20. Positions are relative" in " ".join(report.scores.notes)


def test_a_multi_hop_context_of_ragas_stands_once():
    contexts = [["Ann built it."], ["<1-hop>\n\nAnn built it.", "<2-hop>\n\nShe was Swiss."]]
    contexts += [["Rain fell."], ["Snow fell."]]
    rows = [
        {"user_input": f"Who built {n}?", "reference_contexts": own, "reference": "Nobody knows."}
        for n, own in enumerate(contexts)
    ]
    question = list(QuestionFile(rows, 4))[1]
    texts = [document.text for document in question.documents(1)]
    assert texts == ["Ann built it.", "She was Swiss.", "Rain fell.", "Snow fell."]


@pytest.mark.parametrize(
    "odd",
    [
        {"input": "q", "context": [], "expected_output": "a"},
        {"input": "q", "context": [], "answer": "a"},
        RAGAS | {"retrieved_contexts": []},
        RAGAS | {"retrieved_contexts": None},
        RAGAS | {"retrieved_contexts": "Error: timed out"},
        RAGAS | {"retrieved_contexts": [{"id": 3}]},
        RAGAS | {"user_input": ""},
        RAGAS | {"user_input": [{"content": "Hello", "type": "human"}]},
        RAGAS | {"reference": {"steps": 2}},
    ],
)
def test_one_odd_record_is_skipped_and_counted(odd):
    file = QuestionFile([odd, RAGAS])
    assert [question.id for question in file] == ["2"]
    assert re.match("1 of the records read .* skipped", file.notes()[0])


@pytest.mark.parametrize("text", ['{"fee": 5, "id": "photo"}', '[{"fee": 5}]', "{'fee': five}"])
def test_a_reference_or_a_reply_that_looks_like_json_is_text(tmp_path, text):
    row = RAGAS | {"reference": text, "answer": text, "reference_contexts": PASSAGES[1:2]}
    pd.DataFrame([row]).to_csv(path := tmp_path / "log.csv")
    for records in ([row], path):
        assert [question.answers for question in QuestionFile(records)] == [(text,)]


def test_stored_accents_do_not_change_a_questions_split():
    for text in map("Où est le café {}?".format, range(20)):
        assert split_of(unicodedata.normalize("NFD", text)) == split_of(text)


def asking(text, answer="Ann"):
    return Question(text, "qa", text, (answer,), Document("Ann did."), (Document("Rain."),))


@pytest.mark.parametrize("numbers", [lambda: range(30), count])
def test_a_question_that_a_task_repeats_counts_once(numbers):
    class Repeating(Task):
        items = 2

        def questions(self, seed):
            yield asking("Why?")
            yield from (asking("Who?" + " " * (n % 30)) for n in numbers())

    report = position_bias.probe(lambda prompts: ["Ann"] * len(prompts), task=Repeating)
    assert report.scores.questions == 2
    assert "repeated an earlier one" in " ".join(report.scores.notes)


def test_the_digest_of_a_task_follows_the_file_that_it_reads(tmp_path):
    class Reading(Task):
        def questions(self, seed):
            return [asking("Who?", (tmp_path / "answer").read_text())]

    digests = []
    for answer in ("Ann", "Ann", "Bo"):
        (tmp_path / "answer").write_text(answer)
        digests.append(questions_digest(TaskSettings(task_class=TASKS.name_of(Reading))))
    assert digests[0] == digests[1] != digests[2]


def test_a_run_is_made_again_when_its_tasks_own_file_is_corrected(tmp_path):
    class Reading(Task):
        def questions(self, seed):
            return [asking("Who?", (tmp_path / "answer").read_text())]

    sweep = Sweep(model="tiny:llama", task_class=TASKS.name_of(Reading))
    inputs = []
    for answer in ("Ann", "Ann", "Bo"):
        (tmp_path / "answer").write_text(answer)
        inputs.append(SWEEP.inputs(sweep, None))
    assert inputs[0] == inputs[1] != inputs[2]


def boxes(count, passages):
    """A log with the gold passage first. `passages(n)` is how many the nth record has."""
    for n in range(count):
        contexts = [f"Box {n} is with keeper{n}x.", *(f"Note {n}-{k}." for k in range(9))]
        question = {"user_input": f"Who has box {n}?", "reference": f"keeper{n}x"}
        yield question | {"retrieved_contexts": contexts[: passages(n)]}


def reads_the_last(prompts):
    ends = (re.findall(r"Document \[.*", prompt)[-1] for prompt in prompts)
    return ["".join(re.findall(r"keeper\d+x", end)) or "nobody" for end in ends]


@pytest.mark.parametrize(
    ("passages", "limit", "own"),
    [(lambda n: 1 + n % 2 * 4, 100, 50), (lambda n: 1 + n % 2 * 4, 8, 50), (lambda n: 1, 100, 100)],
)
def test_a_gold_passage_alone_counts_in_the_retrievers_own_order(passages, limit, own):
    report = position_bias.probe(reads_the_last, data=list(boxes(40, passages)), limit=limit)
    assert [found.value for found in report.scores.curve("guarded").values()] == [0, 0, 0, 0, 100]
    stored = report.details["probe.json"]["retrieved"]
    assert (stored["accuracy"], stored["best_accuracy"]) == (own, 100)


@pytest.mark.parametrize("odd", [None, 3, "timed out", {}, {"error": "429"}])
@pytest.mark.parametrize("place", [0, 2])
def test_a_value_that_is_no_record_is_skipped_and_counted(tmp_path, odd, place):
    rows = list(boxes(3, lambda n: 3))
    rows.insert(place, odd)
    for text in (
        json.dumps(rows),
        json.dumps({"testRunData": {"testCases": rows}}),
        "\n".join(map(json.dumps, rows)),
    ):
        (path := tmp_path / "log.json").write_text(text)
        assert len(list(file := QuestionFile(path))) == 3
        assert re.search(rf"1 of .* skipped, first \w+ {place + 1}: ", " ".join(file.notes()))


def test_a_logs_last_line_may_be_cut_off_anywhere(tmp_path):
    rows = [row | {"note": "é€", "ok": True, "score": -0.5} for row in boxes(3, lambda n: 3)]
    *whole, last = (json.dumps(row, ensure_ascii=False).encode() + b"\n" for row in rows)
    path = tmp_path / "log.jsonl"
    for cut in [last[:end] for end in range(1, len(last) - 1)] + [last[:30] + bytes(99)]:
        path.write_bytes(b"".join([*whole, cut]))
        assert len(list(file := QuestionFile(path))) == 2
        assert "first line 3: not valid JSON: the last line is cut short" in " ".join(file.notes())
    for rest in (last[:30] + b"\n" + whole[1], last.replace(b"}", b",}")):
        path.write_bytes(whole[0] + rest)
        with pytest.raises(InputError, match=r"log\.jsonl, line 2: not valid JSON"):
            list(QuestionFile(path))


def test_in_a_test_set_of_ragas_0_1_the_contexts_are_the_gold(tmp_path):
    rows = [
        ("Who dug the well?", ["Ann dug it."], "It was the work of a woman.", "simple"),
        ("Who uses it?", ["Bo draws water.", "So does Cy."], "Two men do.", "multi_context"),
        ("Why?", ["Rain."], "The answer to given question is not present in context", "simple"),
    ]
    frame = pd.DataFrame(rows, columns=["question", "contexts", "ground_truth", "evolution_type"])
    frame.to_csv(path := tmp_path / "testset.csv")
    file = QuestionFile(path, 3)
    assert [[gold.text for gold in q.golds] for q in file] == [rows[0][1], rows[1][1]]
    assert not file.is_log and "1 of the records read had no reference" in " ".join(file.notes())


def test_a_reference_that_only_its_very_words_can_match_finds_no_gold_by_support():
    row = RAGAS | {"reference": "photo ID and 5 euros"}
    with pytest.raises(NothingToScore):
        QuestionFile([row])
