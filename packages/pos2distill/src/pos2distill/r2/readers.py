"""MuSiQue, HotpotQA and 2WikiMultihopQA, in their own JSON and in the Hub's Parquet."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

from pos2distill.r2.questions import HopQuestion
from posbias.data.fields import Fields, Row
from posbias.data.questions import Document
from posbias.data.rows import read_rows
from posbias.errors import InputError
from posbias.json_text import AS_TYPED, parse_json

FIELDS = Fields(
    texts=("question", "answer"),
    structured=(
        *("answer_aliases", "paragraphs", "question_decomposition"),
        *("context", "supporting_facts"),
    ),
)


def read_hop_questions(path: Path) -> Iterator[HopQuestion | None]:
    """One item a record: None where it is unanswerable, or lacks a supporting document."""
    for number, (where, row) in enumerate(read_rows(path, FIELDS), 1):
        try:
            question = _question(str(number), row)
        except KeyError as missing:
            raise InputError(f"{where}: {missing} is missing") from None
        except (TypeError, ValueError, AttributeError):
            raise InputError(f"{where}: not a record of MuSiQue, HotpotQA or 2Wiki") from None
        yield question


def _question(number: str, row: Row) -> HopQuestion | None:
    # Each document under the name by which the record points to it.
    if "paragraphs" in row:
        named = [
            (i, Document(text, title))
            for i, title, text in _table(row["paragraphs"], "idx", "title", "paragraph_text")
        ]
        pointers = [i for (i,) in _table(row["question_decomposition"], "paragraph_support_idx")]
    else:
        context = _table(row["context"], "title", "sentences")
        named = [
            (title, Document(" ".join(map(str.strip, lines)), title)) for title, lines in context
        ]
        pointers = [title for title, _ in _table(row["supporting_facts"], "title", "sent_id")]

    answers = (row["answer"], *(row.get("answer_aliases") or ()))
    texts = (row["question"], *answers, *(t for _, d in named for t in (d.text, d.title)))
    if not all(isinstance(text, str) for text in texts) or not row["question"].strip():
        raise TypeError
    # 2Wiki sometimes lists a document twice. A second copy of a hop would undo its placement.
    documents = dict(named)
    if (
        str(row.get("answerable")).lower() == "false"
        or not pointers
        or not set(pointers) <= set(documents)
    ):
        return None
    hops = list(dict.fromkeys(pointers))
    by_type = row.get("type") and not {"evidences", "paragraphs"} & set(row)  # HotpotQA
    return HopQuestion(
        id=number,
        text=row["question"],
        answers=answers,
        group=row["type"] if by_type else f"{len(hops)}-hop",
        hops=tuple(documents[name] for name in hops),
        distractors=tuple(d for name, d in documents.items() if name not in hops),
        given=tuple(map(list(documents).index, hops)),
    )


def _table(value: Any, *columns: str) -> list[tuple[Any, ...]]:
    """From parallel lists, a list of objects, a list of lists, or any of those as JSON text."""
    if isinstance(value, str):
        value = parse_json(value, "", decoder=AS_TYPED)
    if isinstance(value, dict):
        return list(zip(*(value[column] for column in columns), strict=True))
    return [
        tuple(row[c] for c in columns) if isinstance(row, dict) else tuple(row) for row in value
    ]
