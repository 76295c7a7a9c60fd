"""`calls.jsonl`: the single calls of a cure that makes several for a question."""

from collections.abc import Iterable, Iterator
from dataclasses import asdict, replace
from pathlib import Path

from posbias.files import digest
from posbias.journal import Journal
from posbias.models.decoding import Decoding
from posbias.models.interface import Backend, Completion

CALLS = "calls.jsonl"


class Calls:
    """Each is on disk the moment it is answered, so a kill in the midst of a batch loses none."""

    def __init__(self, folder: Path, context: object) -> None:
        """`context` names the model and its patches."""
        self._journal = Journal(folder / CALLS)
        self._context = context

    def complete(
        self, backend: Backend, prompts: Iterable[str], decoding: Decoding
    ) -> Iterator[Completion]:
        """A prompt is asked once. A refusal is not stored, since the server may be mended."""
        missing: dict[str, list[int]] = {}
        for index, prompt in enumerate(prompts):
            if stored := self._journal.get(self._key(prompt, decoding)):
                yield Completion(index, **stored)
            else:
                missing.setdefault(prompt, []).append(index)

        asked = list(missing)
        for done in backend.generate(asked, decoding) if asked else ():
            prompt = asked[done.index]
            if not done.refused:
                kept = {k: v for k, v in asdict(done).items() if k not in ("index", "ids")}
                self._journal.add(self._key(prompt, decoding), kept)
            for index in missing[prompt]:
                yield replace(done, index=index)

    def _key(self, prompt: str, decoding: Decoding) -> str:
        return digest([self._context, asdict(decoding), prompt])
