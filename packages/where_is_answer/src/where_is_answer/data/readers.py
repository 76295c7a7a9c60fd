"""Files of documents and of questions: a user's, Wiki2023+, and the published SynthLang."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from posbias.errors import InputError, unknown
from posbias.tasks.reading.fields import (
    Columns,
    Fields,
    Row,
    answers_of,
    as_text,
    is_unanswerable,
    required,
)
from posbias.tasks.reading.rows import format_of, read_rows
from posbias.text_files import LARGEST_TEXT, MARKDOWN, PLAIN_TEXT, read_text, suffix_of
from where_is_answer.data.corpus import Article, Split, split_sentences
from where_is_answer.data.prose import documents_in

DOCUMENT_FIELDS = Fields(("title", "name"), ("text", "data_list"))
QUESTION_FIELDS = Fields(
    ("question", "index", "document", "split"),
    ("answers", "answer"),
    synonyms=(("answers", "answer"),),
)
SPLITS: dict[str, Split] = {"train": "train", "val": "val", "validation": "val", "test": "test"}


@dataclass(frozen=True)
class Asked:
    """A question as its file has it."""

    where: str
    text: str
    answers: tuple[str, ...]  # none if it is marked as unanswerable
    index: int | None
    document: str | None  # its title
    split: Split | None


def part_columns(columns: Columns) -> tuple[Columns, Columns]:
    """One option maps both files: those of the documents, and those of the questions."""
    Fields(DOCUMENT_FIELDS.names + QUESTION_FIELDS.names).mapped(columns)
    of_documents = tuple(pair for pair in columns if pair[0] in DOCUMENT_FIELDS.names)
    return of_documents, tuple(pair for pair in columns if pair not in of_documents)


def read_documents(path: Path, columns: Columns = ()) -> list[Article]:
    suffix = suffix_of(path)
    plain = suffix in PLAIN_TEXT or (not suffix and format_of(path) == "table")
    if plain:
        documents = documents_in(read_text(path, LARGEST_TEXT), suffix in MARKDOWN)
    else:
        documents = [document for document, _ in read_records(path, columns)]
    if not documents:
        raise InputError(f"{path}: holds no document")
    return documents


def read_records(path: Path, columns: Columns = ()) -> Iterator[tuple[Article, Row]]:
    for where, row in read_rows(path, DOCUMENT_FIELDS.mapped(columns)):
        try:
            text, title = required(row, "text", "data_list"), row.get("title") or row.get("name")
            if isinstance(text, list):  # already sentences, to which a question's index points
                sentences = tuple(as_text(sentence, "sentence").strip() for sentence in text)
            else:
                sentences = split_sentences(as_text(text, "text"))
            if not sentences:
                raise InputError("the list of sentences is empty")
            has_title = title and str(title).strip()
            document = Article(as_text(title, "title").strip() if has_title else "", sentences)
        except InputError as error:
            raise InputError(f"{where}: {error}") from None
        yield document, row


def read_asked(path: Path, columns: Columns = ()) -> list[Asked]:
    found = []
    for where, row in read_rows(path, QUESTION_FIELDS.mapped(columns)):
        try:
            text = as_text(required(row, "question"), "question")
            answers = () if is_unanswerable(row) else answers_of(row)
            title = row.get("document") or row.get("title")
            document = as_text(title, "document's title").strip() if title else None
            found.append(Asked(where, text, answers, _index(row), document, _split(row)))
        except InputError as error:
            raise InputError(f"{where}: {error}") from None
    if not found:
        raise InputError(f"{path}: holds no question")
    return found


def _index(row: Row) -> int | None:
    if (index := row.get("index")) in (None, ""):
        return None
    if not (number := re.fullmatch(r"(\d{1,9})(\.0*)?", str(index).strip())):  # pandas writes 2.0
        raise InputError(f"the index is {index!r}, and must be a sentence's number from 0")
    return int(number[1])


def _split(row: Row) -> Split | None:
    name = str(row.get("split") or "").strip().lower()
    if name and name not in SPLITS:
        raise InputError(unknown("split", name, SPLITS))
    return SPLITS.get(name)
