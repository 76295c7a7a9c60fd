"""Documents said again in other words, by a model."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from posbias.files import check_format, write_text
from posbias.journal import Journal
from posbias.models.decoding import Sampled
from posbias.models.remembered import generate_once
from posbias.models.subject import Subject
from posbias.training.recipe import Notes
from where_is_answer.data.corpus import Article, split_sentences
from where_is_answer.data.readers import read_records

FORMAT = 1
PROMPT = (
    "Rewrite the text below in different words. Keep every fact, name and number, and add none. "
    "Reply with the new text only.\n\nTitle: {title}\n\n{text}"
)


class Paraphrases(NamedTuple):
    documents: list[Article]
    writers: list[str]

    @property
    def notes(self) -> Notes:
        found = {"count": len(self.documents), "model_written": True, "by": self.writers}
        return {"paraphrases": found} if self.documents else {}


def write_paraphrases(
    documents: Sequence[Article],
    writer: Subject,
    path: Path,
    *,
    identity: object,
    count: int,
    max_new_tokens: int,
    seed: int,
    journal: Journal,
) -> dict[str, int]:
    """An empty response is left out. One that ran out of tokens loses its last sentence."""
    prompts = [PROMPT.format(title=d.title, text=" ".join(d.sentences)) for d in documents]
    chat = not writer.has_weights or bool(writer.tokenizer.chat_template)
    lines = []
    cut = 0
    with writer.open_on_demand(chat=chat) as backend:
        for draw in range(seed * count, (seed + 1) * count):
            decoding = Sampled(max_new_tokens, temperature=0.8, top_k=50, top_p=0.95, seed=draw)
            for done in generate_once(backend, prompts, decoding, journal, identity):
                cut += done.ran_out
                if sentences := split_sentences(done.text):
                    text = (sentences[:-1] or sentences) if done.ran_out else sentences
                    record = {"format": FORMAT, "title": documents[done.index].title, "text": text}
                    record["written_by_model"] = writer.source.model
                    lines.append(json.dumps(record, ensure_ascii=False))
    write_text(path, "".join(f"{line}\n" for line in lines))
    return {"written": len(lines), "empty": count * len(prompts) - len(lines), "cut": cut}


def read_paraphrases(path: Path | None) -> Paraphrases:
    """Any file of documents will do. Its writer is then an unnamed model."""
    records = list(read_records(path)) if path else []
    for version in {str(row.get("format", FORMAT)) for _, row in records}:
        check_format(path, int(version) if version.isdecimal() else version, FORMAT)
    writers = {str(row.get("written_by_model") or "an unnamed model") for _, row in records}
    return Paraphrases([document for document, _ in records], sorted(writers))
