"""The work on a file follows the limit, and not the file's size."""

import json
from collections import Counter

import pytest

from posbias.errors import InputError
from posbias.evaluation.sweep import Sweep
from posbias.tasks.reading import record_file
from posbias.tasks.reading.question_file import SAMPLED_RECORDS, QuestionFile
from posbias.tasks.reading.record_file import RecordFile
from posbias.tasks.reading.schemas import read_questions
from posbias.tasks.task import open_task

PASSAGES = 4
HEAD_RECORDS = 50


def logged(number, passages=PASSAGES):
    others = [f"Note {number}-{n} says nothing." for n in range(passages - 1)]
    return {
        "user_input": f"Who keeps box {number}?",
        "reference": f"keeper{number}x",
        "retrieved_contexts": [*others, f"Box {number} is with keeper{number}x."],
    }


def save(path, rows):
    path.write_text("".join(json.dumps(row) + "\n" for row in rows))
    return path


@pytest.fixture(autouse=True)
def short_head(monkeypatch):
    monkeypatch.setattr(record_file, "HEAD", HEAD_RECORDS * PASSAGES * record_file.SHORTEST)


@pytest.fixture
def parsed(monkeypatch):
    """The ids of the records that were parsed, each as often as it was."""
    ids = []

    def counting(*arguments):
        for record in read_questions(*arguments):
            ids.append(int(record.id))
            yield record

    monkeypatch.setattr(record_file, "read_questions", counting)
    return ids


def test_a_short_record_and_the_note_on_shared_gold_need_only_the_head(tmp_path, parsed):
    rows = [logged(n, 2 if n == 1 else PASSAGES) for n in range(1000)]
    sweep = Sweep(model="m", data=str(save(tmp_path / "log.jsonl", rows)), limit=5)
    task = open_task(sweep)
    assert [question.items for question in task.questions_in("test", 0)] == [4, 2, 4, 4, 4]
    task = task.changed(items=PASSAGES)
    assert [question.items for question in task.questions_in("test", 0)] == [PASSAGES] * 5
    assert any("BM25" in note for note in task.notes())

    held_out = task.changed(test_split_only=True)
    assert len(list(held_out.questions_in("test", 0))) == 5 and held_out.notes()
    assert max(parsed) == SAMPLED_RECORDS  # which tell the most passages


def test_tasks_share_a_file_until_it_changes(tmp_path, parsed):
    path = save(tmp_path / "log.jsonl", map(logged, range(20)))
    task = open_task(Sweep(model="m", data=str(path)))
    parsed.clear()
    for limit in (3, 10, 100):
        assert len(list(task.changed(limit=limit).questions_in("test", 0))) == min(limit, 20)
    assert not parsed

    save(path, map(logged, range(100, 103)))
    assert next(task.changed().questions_in("test", 0)).text == "Who keeps box 100?"


@pytest.mark.parametrize("count", [10, HEAD_RECORDS, 130])
def test_every_reading_gives_the_records_and_counts_of_a_fresh_one(count):
    without_gold = logged(-1) | {"reference": "nobody"}
    rows = [row for n in range(count) for row in (logged(n), logged(n // 2))] + [without_gold]
    expected = Counter()
    records = list(read_questions(rows, (), expected))

    file = RecordFile(rows)
    interrupted = file.read(counts := Counter())
    early = [next(interrupted) for _ in range(3)]
    for _ in range(2):
        assert (list(file.read(again := Counter())), again) == (records, expected)
    assert (early + list(interrupted), counts) == (records, expected)


def test_many_items_draw_on_passages_beyond_the_head():
    items = 2 * HEAD_RECORDS * PASSAGES
    question = next(iter(QuestionFile([logged(n) for n in range(200)], items)))
    assert len(set(question.documents(1))) == items


def test_an_index_that_does_not_fit_ends_in_a_message(monkeypatch):
    def exhausted(texts):
        raise MemoryError

    monkeypatch.setattr(record_file, "BM25", exhausted)
    with pytest.raises(InputError, match="does not fit in memory"):
        list(QuestionFile([logged(0), logged(1), logged(2, 2)], PASSAGES))
