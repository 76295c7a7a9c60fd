"""`calls.jsonl`: the single calls of a cure that makes several for a question."""

from collections.abc import Iterable, Iterator
from dataclasses import asdict, replace

from posbias.files import digest
from posbias.journal import Journal
from posbias.models.decoding import Decoding
from posbias.models.interface import Backend, Completion

CALLS = "calls.jsonl"


def call_once(
    journal: Journal, context: object, backend: Backend, prompts: Iterable[str], decoding: Decoding
) -> Iterator[Completion]:
    """Each is on disk the moment it is answered, so a kill in the midst of a batch loses none.

    `context` names the model and its patches.
    """

    def key(prompt: str) -> str:
        return digest([context, asdict(decoding), prompt])

    missing: dict[str, list[int]] = {}
    for index, prompt in enumerate(prompts):
        if stored := journal.get(key(prompt)):
            yield Completion(index, **stored)
        else:
            missing.setdefault(prompt, []).append(index)
    asked = list(missing)
    for done in backend.generate(asked, decoding) if asked else ():
        prompt = asked[done.index]
        if not done.refused:  # the server may be mended
            kept = {k: v for k, v in asdict(done).items() if k not in ("index", "ids")}
            journal.add(key(prompt), kept)
        for index in missing[prompt]:
            yield replace(done, index=index)
