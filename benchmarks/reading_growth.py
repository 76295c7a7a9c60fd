"""How the cost of reading, BM25 and placing grows when the job is ten times as large."""

import argparse
import csv
import json
import sys
import time
from collections import deque
from collections.abc import Callable, Iterable
from itertools import islice
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

import numpy as np

from posbias.tasks.bm25 import BM25
from posbias.tasks.reading.question_file import QuestionFile
from where_is_answer.data.placing import place
from where_is_answer.data.readers import Asked, read_documents

MOST = 15  # times as long, at ten times the size

Job = Callable[[], object]


def records(count: int) -> list[dict[str, str]]:
    """Passages of five sentences of 16 words, which follow Zipf's law as English words do."""
    random = np.random.default_rng(0)
    chances = 1 / np.arange(1, 200_001)
    drawn = random.choice(len(chances), (count, 5, 16), p=chances / chances.sum())
    found = []
    for number, passage in enumerate(drawn):
        sentences = [[f"w{word}" for word in sentence] for sentence in passage]
        question = " ".join(sentences[number % 5][:9])
        sentences[number % 5].append(answer := f"name{number}x")
        text = " ".join(f"{' '.join(words).capitalize()}." for words in sentences)
        found.append({"question": question, "answer": answer, "gold": text})
    return found


def exhaust(items: Iterable[object]) -> None:
    deque(items, 0)


def jobs(count: int, folder: Path) -> dict[str, Job]:
    def saved(name: str, text: str) -> Path:
        (path := folder / f"{count}-{name}").write_text(text)
        return path

    rows = records(count)
    whole = [row | {"distractors": ["One.", "Two."]} for row in rows]
    lines = saved("own.jsonl", "\n".join(map(json.dumps, whole)))
    listed = saved("own.json", json.dumps(whole))
    with (table := folder / f"{count}.csv").open("w", newline="") as file:
        csv.writer(file).writerows([list(whole[0]), *(row.values() for row in whole)])
    blank = "\n" * 8000 * count
    sparse = [
        saved("blank.jsonl", blank + json.dumps(whole[0]) + blank),
        saved("blank.csv", f"question,answer,gold,distractor_1\n{blank}q,a,g,d{blank}"),
    ]
    spaces = saved("spaces.md", f"# Title\nOne{' ' * 1000 * count}two.{blank}Three.")
    markdown = saved("d.md", "".join(f"# D{n}\n{row['gold']}\n\n" for n, row in enumerate(rows)))
    one_long = saved("long.md", "# Book\n" + " ".join(row["gold"] for row in rows))
    documents, book = read_documents(markdown), read_documents(one_long)
    asked = [Asked("", row["question"], (row["answer"],), None, None, None) for row in rows]

    def rank() -> None:
        index = BM25([row["gold"] for row in rows])
        for row in rows:
            exhaust(islice(index.ranking(row["question"]), 20))

    return {
        "JSONL": lambda: exhaust(QuestionFile(lines)),
        "a JSON list": lambda: exhaust(QuestionFile(listed)),
        "CSV": lambda: exhaust(QuestionFile(table)),
        "blank lines": lambda: [list(QuestionFile(path)) for path in sparse],
        "spaces in a document": lambda: read_documents(spaces),
        "Markdown": lambda: read_documents(markdown),
        "one long document": lambda: read_documents(one_long),
        "BM25 alone": rank,
        "distractors by BM25": lambda: exhaust(QuestionFile(rows)),
        "placing": lambda: place(documents, asked, 0.5),
        "placing in one document": lambda: place(book, asked, 0.5),
    }


def cpu_seconds(job: Job) -> float:
    started = time.process_time()
    job()
    return time.process_time() - started


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--questions", type=int, default=2655, help="of the smaller job")
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()
    too_slow = []
    with TemporaryDirectory() as folder:
        small, large = (jobs(options.questions * times, Path(folder)) for times in (1, 10))
        print(f"{'CPU seconds':26}{'small':>8}{'large':>8}{'ratio':>8}")
        for name, job in small.items():
            times = [(cpu_seconds(job), cpu_seconds(large[name])) for _ in range(options.rounds)]
            ratio = median(long / short for short, long in times)
            short, long = map(median, zip(*times, strict=True))
            print(f"{name:26}{short:8.2f}{long:8.2f}{ratio:8.1f}", flush=True)
            if ratio > MOST:
                too_slow.append(name)
    if too_slow:
        sys.exit(f"more than {MOST} times as long: {', '.join(too_slow)}")


if __name__ == "__main__":
    main()
