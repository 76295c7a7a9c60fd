"""Generated files in the benchmarks' own formats, so that `smoke` runs their readers offline."""

import json
from collections.abc import Mapping, Sequence
from pathlib import Path
from random import Random
from zipfile import ZipFile

from posbias.files import atomic, write_text

WORDS = ("river", "stone", "lamp", "north", "seven", "green", "harbour", "clock")
LENGTHS = (8, 200)  # in words; the second does not fit a short context


def _text(words: int, random: Random) -> str:
    return " ".join(random.choices(WORDS, k=words))


def _lines(rows: Sequence[Mapping[str, object]]) -> str:
    return "".join(json.dumps(row) + "\n" for row in rows)


def write_zeroscrolls(path: Path, task: str) -> None:
    random, rows = Random(task), []
    for number, length in enumerate(LENGTHS):
        head, document, query = "Text:\n", _text(length, random), "\n\nResponse:"
        row = {"id": number, "input": head + document + query, "truncation_seperator": " [cut]"}
        row |= {"document_start_index": len(head), "query_start_index": len(head + document)}
        rows.append(row | {"output": "2, 3, 1" if task == "book_sum_sort" else _text(4, random)})
    with atomic(path) as file, ZipFile(file, "w") as archive:
        archive.writestr(f"{task}/validation.jsonl", _lines(rows))


def write_leval(path: Path, task: str) -> None:
    answer = {"coursera": "AB", "sci_fi": "True [fact: False]"}.get(task, "B")
    asked = {"instructions": ["Which?\nA. river\nB. stone"], "outputs": [answer]}
    write_text(path, _lines([{"input": _text(n, Random(task)), **asked} for n in LENGTHS]))


def choice_task(name: str) -> dict[str, object]:
    """A multiple-choice task, as lm-evaluation-harness describes one."""
    from datasets import Dataset

    random = Random(name)
    rows = [{"text": _text(6, random), "label": random.randrange(4)} for _ in range(8)]
    return {
        "task": name,
        "custom_dataset": lambda **_: {"test": Dataset.from_list(rows)},
        "test_split": "test",
        "output_type": "multiple_choice",
        "doc_to_text": "text",
        "doc_to_target": "label",
        "doc_to_choice": list("ABCD"),
        "metric_list": [{"metric": "acc", "aggregation": "mean", "higher_is_better": True}],
    }
