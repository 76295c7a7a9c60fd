"""Questions to prompts. Placeholders and layout are those of the lost-in-the-middle benchmark."""

import json
import re
from pathlib import Path

from posbias.data.questions import Document, Kind, Question
from posbias.errors import InputError
from posbias.text_files import read_text

PLACEHOLDERS: dict[Kind, tuple[str, str]] = {
    "kv": ("{formatted_kv_records}", "{key}"),
    "qa": ("{search_results}", "{question}"),
}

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
        if placeholder not in template:
            raise InputError(f"{path}: the template has no {placeholder}")
    return template


def build_prompt(template: str, question: Question, position: int) -> str:
    lay_out = _pairs if question.kind == "kv" else numbered_passages
    context, asked = PLACEHOLDERS[question.kind]
    return fill(template, {context: lay_out(question.documents(position)), asked: question.text})


def fill(template: str, parts: dict[str, str]) -> str:
    """In one pass, so that braces in a user's text are never taken for placeholders."""
    return re.sub("|".join(map(re.escape, parts)), lambda found: parts[found[0]], template)


def _pairs(documents: list[Document]) -> str:
    quoted = ((json.dumps(t, ensure_ascii=False) for t in (d.title, d.text)) for d in documents)
    return "{" + ",\n ".join(map(": ".join, quoted)) + "}"


def numbered_passages(documents: list[Document]) -> str:
    return "\n".join(
        f"Document [{number}]{f'(Title: {d.title})' if d.title else ''} {d.text}"
        for number, d in enumerate(documents, 1)
    )
