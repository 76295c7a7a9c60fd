"""A passage as the retrieval tools write it, and what it holds."""

import re

from posbias.errors import InputError
from posbias.tasks.answers import contains_answer, normalise, substring_match
from posbias.tasks.questions import Document
from posbias.tasks.reading.fields import Row, as_text, first_given, is_true, tidy
from posbias.tasks.reading.literals import opened

TEXT_KEYS = ("text", "page_content", "pagecontent", "content", "contents")
# LlamaIndex's node and its text, and LangChain's serialised form
WRAPPERS = ("node", "text_resource", "kwargs")

_HOP = re.compile(r"\A\s*<\d+-hop>\s*(?=\S)")  # RAGAS labels the contexts of a multi-hop question
_PRINTED = re.compile(r"page_content=['\"](.*?)['\"] metadata=\{.*", re.DOTALL)  # str(Document)


def items_of(row: Row, name: str, joined: bool = False) -> list[object]:
    """The list under `name`, without its missing values. DeepEval saves a list `joined` by |."""
    values = opened(row.get(name), name) or []
    if joined and isinstance(values, str):
        values = [value.strip() for value in values.split("|")]
    if not isinstance(values, list):
        raise InputError(f'{name!r} must be a list, as in ["one", "two"]')
    return [value for value in values if not _is_missing(value)]


def _is_missing(value: object) -> bool:
    if isinstance(value, dict):
        return all(map(_is_missing, value.values()))
    return value is None or (isinstance(value, str) and not value.strip())


def _unwrapped(passage: Row) -> Row:
    fields = tidy(passage)
    for wrapper in WRAPPERS:
        if isinstance(fields.get(wrapper), dict):
            fields |= tidy(fields[wrapper])
    return fields


def has_blank_text(value: object) -> bool:
    """As a scanned page has, which a retriever returns with its metadata."""
    fields = _unwrapped(value) if isinstance(value, dict) else {}
    key = first_given(fields, *TEXT_KEYS)
    return key is not None and _is_missing(fields[key])


def as_document(value: object, name: str) -> Document:
    if isinstance(value, list) and len(value) == 2 and isinstance(value[0], dict):
        value = value[0]  # with its score
    if not isinstance(value, dict):
        text = _HOP.sub("", as_text(value, f"passage in {name!r}"))
        return Document(found[1] if (found := _PRINTED.fullmatch(text)) else text)
    fields = _unwrapped(value)
    key = first_given(fields, *TEXT_KEYS) or "text"
    text = as_text(fields.get(key), f"{key!r} in {name!r}")
    title = fields.get("title")
    if not title and isinstance(metadata := fields.get("metadata"), dict):
        title = metadata.get("title")
    if key == "contents" and "\n" in text.strip():  # FlashRAG's first line is the title
        first, _, text = text.strip().partition("\n")
        title = title or re.sub(r'^"(.*)"$', r"\1", first)
    if type(title) in (int, float):  # a file's numbers are text already, but not an object's
        title = str(title).removesuffix(".0")
    return Document(text, "" if _is_missing(title) else as_text(title, f"title in {name!r}"))


def documents_of(row: Row, name: str) -> list[Document]:
    return [as_document(item, name) for item in items_of(row, name)]


def flagged(items: list[object], *flags: str) -> list[int]:
    return [
        number
        for number, item in enumerate(items)
        if isinstance(item, dict) and any(map(is_true, map(tidy(item).get, flags)))
    ]


def is_within(part: str, whole: str) -> bool:
    """Of two gists. "room 1" is not within "room 12"."""
    if part not in whole:
        return False
    return part == whole or bool(re.search(rf"(?<![a-z\d]){re.escape(part)}(?![a-z\d])", whole))


def holds_answer(document: Document, answers: tuple[str, ...]) -> bool:
    return contains_answer(f"{document.title}\n{document.text}", answers)


def may_reveal(document: Document, answers: tuple[str, ...]) -> bool:
    """Stricter: also inside a word, since the papers' metric would credit a copy of that."""
    text = f"{document.title} {document.text}"
    return substring_match(text, filter(normalise, answers)) or holds_answer(document, answers)
