"""MuSiQue, HotpotQA and 2WikiMultihopQA, in their own JSON and in the Hub's Parquet."""

from typing import Any

from posbias.errors import InputError
from posbias.tasks.questions import Document
from posbias.tasks.reading.fields import Row, as_text, is_true
from posbias.tasks.reading.literals import opened


def passages_and_hops(row: Row) -> tuple[list[Document], list[int]]:
    """The hops are in the order of the reasoning. There are none if one of them is absent."""
    try:
        named, pointers = _musique(row) if row.get("paragraphs") else _hotpot(row)
        # 2Wiki sometimes lists a document twice. A second copy of a hop would undo its placement.
        documents, hops = dict(named), list(dict.fromkeys(pointers))
        for document in documents.values():
            as_text(document.title + document.text, "passage")
    except KeyError as missing:
        raise InputError(f"{missing} is missing") from None
    except InputError:
        raise
    except (TypeError, ValueError, AttributeError):
        raise InputError("not a record of MuSiQue, HotpotQA or 2Wiki") from None
    names = list(documents)
    return list(documents.values()), list(map(names.index, hops)) if set(hops) <= set(names) else []


# Both give each document under the name by which the record points to it, and those pointers.
def _musique(row: Row) -> tuple[list[tuple[str, Document]], list[str]]:
    paragraphs = _table(row, "paragraphs", "idx", "title", "paragraph_text")
    named = [(name, Document(text, title)) for name, title, text in paragraphs]
    if row.get("question_decomposition"):
        return named, [
            name for (name,) in _table(row, "question_decomposition", "paragraph_support_idx")
        ]
    marks = _table(row, "paragraphs", "idx", "is_supporting")
    return named, [name for name, mark in marks if is_true(mark)]


def _hotpot(row: Row) -> tuple[list[tuple[str, Document]], list[str]]:
    context = _table(row, "context", "title", "sentences")
    named = [(title, Document(" ".join(map(str.strip, lines)), title)) for title, lines in context]
    return named, [title for title, _ in _table(row, "supporting_facts", "title", "sent_id")]


def _table(row: Row, field: str, *columns: str) -> list[tuple[Any, ...]]:
    """From parallel lists, a list of objects, a list of lists, or any of those as text."""
    value = opened(row[field], field)
    if isinstance(value, dict):
        return list(zip(*(opened(value[column], "lists") for column in columns), strict=True))
    if not isinstance(value, list):
        raise TypeError
    return [
        tuple(line[c] for c in columns) if isinstance(line, dict) else tuple(line) for line in value
    ]
