"""Generation that a kill does not lose."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace

from posbias.console import progress
from posbias.files import digest
from posbias.journal import Journal
from posbias.models.decoding import Decoding
from posbias.models.interface import Backend, Completion


def generate_once(
    backend: Callable[[], Backend],
    prompts: Sequence[str],
    decoding: Decoding,
    journal: Journal,
    context: object,
) -> list[Completion]:
    """As `completions_once`, but with progress, and in the prompts' order."""
    stored = sum(_key(context, decoding, prompt) in journal.entries for prompt in prompts)
    completions = []
    with progress("answers", len(prompts), stored) as count:
        for done in completions_once(backend, prompts, decoding, journal, context):
            completions.append(done)
            if len(completions) > stored:
                count(1)
    return sorted(completions, key=lambda done: done.index)


def completions_once(
    backend: Callable[[], Backend],
    prompts: Iterable[str],
    decoding: Decoding,
    journal: Journal,
    context: object,
) -> Iterator[Completion]:
    """Those that `journal` holds, and then the others, each of which it gains at once.

    `context` names the model, which is loaded only if it is needed.
    """
    missing: dict[str, list[int]] = {}
    for index, prompt in enumerate(prompts):
        if stored := journal.entries.get(_key(context, decoding, prompt)):
            text, ran_out, ids = stored["value"]
            yield Completion(index, text, ran_out, tuple(ids), **stored.get("server", {}))
        else:
            missing.setdefault(prompt, []).append(index)
    asked = list(missing)
    for done in backend().generate(asked, decoding) if asked else ():
        prompt = asked[done.index]
        if not done.refused:  # the server may be mended
            key = _key(context, decoding, prompt)
            told = {name: getattr(done, name) for name in ("reasoning", "served_model", "usage")}
            server = {"server": told} if any(told.values()) else {}
            journal.append({"key": key, "value": [done.text, done.ran_out, done.ids], **server})
        for index in missing[prompt]:
            yield replace(done, index=index)


def _key(context: object, decoding: Decoding, prompt: str) -> str:
    return digest([context, vars(decoding), prompt])
