"""Where no cure learns from the train split, `compare` tests on it too."""

import json

import pytest

import position_bias
from posbias.api import Cure
from posbias.tasks.questions import split_of
from posbias.tasks.task import TaskSettings, open_task

ROWS = [
    {"question": f"What is in box {n}?", "answer": f"t{n}x", "contexts": [f"It is t{n}x.", "No."]}
    for n in range(40)
]


class Learning(Cure):
    def fit(self, subject, task, folder, seed):
        return {"seen": len(list(task.questions_in("train", seed)))}

    def apply(self, subject, fitted):
        assert fitted.result["seen"]
        return subject


@pytest.mark.parametrize("task_class", [None, "facts"])
def test_the_train_split_joins_the_test_and_the_search_split_stays(tmp_path, task_class):
    (path := tmp_path / "log.jsonl").write_text("\n".join(map(json.dumps, ROWS)))
    data = None if task_class else str(path)
    task = open_task(TaskSettings(task_class=task_class, data=data, test_split_only=True, limit=30))
    wider = task.changed(tests_on_train_split=True)
    assert {split_of(q.text) for q in task.questions_in("test", 0)} == {"test"}
    assert {split_of(q.text) for q in wider.questions_in("test", 0)} == {"test", "train"}
    assert list(wider.questions_in("search", 0)) == list(task.questions_in("search", 0))
    assert not data or not list(wider.questions_in("train", 0))


@pytest.mark.parametrize(
    ("methods", "splits"),
    [(["top-k", "repeat-question"], {"train", "test"}), (["top-k", Learning], {"test"})],
)
def test_a_comparison_tests_on_all_that_no_cure_learns_from(methods, splits):
    found = position_bias.compare(lambda ps: ["t1x"] * len(ps), data=ROWS, methods=methods)
    count = sum(split_of(row["question"]) in splits for row in ROWS)
    assert f"of {count} questions, and among" in found.text
    assert len(found.to_pandas("cures")) == 3
