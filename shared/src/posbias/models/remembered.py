"""Generation that a kill does not lose."""

from collections.abc import Callable, Sequence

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
    """In the prompts' order. `context` names the model, which is loaded only if it is needed."""
    keys = [digest([context, vars(decoding), prompt]) for prompt in prompts]
    missing = [n for n, key in enumerate(keys) if journal.get(key) is None]
    with progress("answers", len(keys), len(keys) - len(missing)) as count:
        for done in backend().generate((prompts[n] for n in missing), decoding) if missing else ():
            if not done.refused:  # the server may be mended
                journal.add(keys[missing[done.index]], [done.text, done.ran_out, done.ids])
            count(1)
    refused = ("", False, ())
    stored = enumerate(journal.get(key) or refused for key in keys)
    return [Completion(n, text, ran_out, tuple(ids)) for n, (text, ran_out, ids) in stored]
