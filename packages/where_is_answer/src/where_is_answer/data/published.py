"""The authors' two data sets, by the file names and fields that their code reads."""

from pathlib import Path

from posbias.errors import InputError
from posbias.tasks.sources import locate
from where_is_answer.data.corpus import Corpus, PlacedQuestion, Split
from where_is_answer.data.readers import read_asked, read_documents


def _files(name: str) -> list[tuple[Split, str, int | None]]:
    """Each file of questions: its split, and the sentence if the file's name gives it."""
    files: list[tuple[Split, str, int | None]] = [("train", "train", None), ("val", "val", None)]
    if name == "synthlang":
        return files + [("test", f"test-{sentence}", sentence) for sentence in range(5)]
    return [*files, ("test", "test", None)]


def data_sets(name: str) -> tuple[str, ...]:
    return (f"{name}-documents", *(f"{name}-{file}" for _, file, _ in _files(name)))


def read_published(name: str, folder: Path | None) -> Corpus:
    questions: dict[Split, list[PlacedQuestion]] = {"train": [], "val": [], "test": []}
    for split, file, sentence in _files(name):
        for asked in read_asked(locate(f"{name}-{file}", folder)):
            index = asked.index if sentence is None else sentence
            if index is None and split == "test":
                raise InputError(f"{asked.where}: 'index' is missing")
            # The other files need not say, and are then one group.
            questions[split].append(PlacedQuestion(asked.text, asked.answers, index or 0))
    return Corpus(read_documents(locate(f"{name}-documents", folder)), questions)
