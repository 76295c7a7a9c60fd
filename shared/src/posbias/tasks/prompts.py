"""Questions to prompts. Placeholders and layout are those of the lost-in-the-middle benchmark."""

import json
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import count
from pathlib import Path

from posbias.errors import InputError
from posbias.tasks.questions import Document, Kind
from posbias.text_files import read_text

PLACEHOLDERS: dict[Kind, tuple[str, str]] = {
    "kv": ("{formatted_kv_records}", "{key}"),
    "qa": ("{search_results}", "{question}"),
}
TEXT = "{text}"  # in place of the first, for items that are not numbered

# The key-value prompt opens the value's quote, so that a small or a base model just completes it.
BUILT_IN: dict[Kind, str] = {
    "kv": "Look up one key in this JSON object and give its value.\n\n"
    '{formatted_kv_records}\n\nKey: "{key}"\nValue: "',
    "qa": "Read the documents and answer the question in a few words. "
    "Only some of the documents help.\n\n{search_results}\n\nQuestion: {question}\nAnswer:",
}


def read_template(path: Path, kind: Kind) -> str:
    template = re.sub(r"\n\s*\Z", "", read_text(path))
    for placeholder in PLACEHOLDERS[kind]:
        if placeholder not in template.replace(TEXT, PLACEHOLDERS[kind][0]):
            raise InputError(f"{path}: the template has no {placeholder}")
    return template


@dataclass(frozen=True)
class Prompt:
    """In parts, so that a cure can change them. It does not tell which item is the gold one."""

    question: str
    items: tuple[Document, ...]
    kind: Kind = "qa"
    template: str = BUILT_IN["qa"]
    is_ranked: bool = False  # the items stand in a retriever's order, the best first

    @cached_property
    def text(self) -> str:
        return "".join(self.parts)

    @property
    def parts(self) -> list[str]:
        """What stands before the items, each item as it is laid out, and what follows."""
        place, asked = PLACEHOLDERS[self.kind]
        if place in self.template:
            items = _pairs(self.items) if self.kind == "kv" else _numbered(self.items)
        else:  # the items are the sentences of one text
            texts = (f"{d.title}: {d.text}" if d.title else d.text for d in self.items)
            place, items = TEXT, _joined(" ", texts)
        before, found, after = self.template.partition(place)
        values = {place: "".join(items), asked: self.question}
        return [fill(before, values), *(items if found else ()), fill(after, values)]


def fill(template: str, parts: dict[str, str]) -> str:
    """In one pass, so that braces in a user's text are never taken for placeholders."""
    return re.sub("|".join(map(re.escape, parts)), lambda found: parts[found[0]], template)


def _pairs(documents: Sequence[Document]) -> list[str]:
    quoted = ((json.dumps(t, ensure_ascii=False) for t in (d.title, d.text)) for d in documents)
    pairs = _joined(",\n ", map(": ".join, quoted)) or [""]
    pairs[0] = "{" + pairs[0]
    pairs[-1] += "}"
    return pairs


def _numbered(documents: Sequence[Document]) -> list[str]:
    titles = (f"(Title: {d.title})" if d.title else "" for d in documents)
    lines = zip(count(1), titles, documents, strict=False)
    return _joined("\n", (f"Document [{n}]{title} {d.text}" for n, title, d in lines))


def _joined(separator: str, texts: Iterable[str]) -> list[str]:
    return [separator + text if number else text for number, text in enumerate(texts)]
