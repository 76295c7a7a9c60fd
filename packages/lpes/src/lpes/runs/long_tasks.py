"""ZeroSCROLLS and L-Eval, with and without scales."""

from pathlib import Path

from lpes.runs.settings import Benchmark
from lpes.tasks import leval, stand_ins, zeroscrolls
from lpes.tasks.long_item import LongItem
from posbias.errors import InputError
from posbias.experiments.runs.run import PendingRun
from posbias.experiments.runs.workers import Done, cured_subject, one_by_one
from posbias.journal import Journal
from posbias.models.decoding import Decoding
from posbias.models.remembered import generate_once
from posbias.tasks.sources import locate

SUMMARY_TOKENS = 512
ANSWER_TOKENS = 64


@one_by_one
def answer(run: PendingRun) -> Done:
    settings, subject = run.settings, cured_subject(run, run.settings)
    items = long_items(settings, run.folder, run.data)
    short = settings.suite == "leval" or zeroscrolls.METRICS[settings.task] is zeroscrolls.token_f1
    new_tokens = settings.new_tokens or (ANSWER_TOKENS if short else SUMMARY_TOKENS)
    room = max(new_tokens, leval.ROOM) if settings.suite == "leval" else new_tokens
    decoding = Decoding(new_tokens, stop=("\n",) if short else ())

    chat = bool(subject.tokenizer.chat_template)
    encoder = subject.encoder(chat=chat)
    if not (context := settings.context or encoder.limit):
        raise InputError(f"{settings.model}: its config gives no context length; set `context`")
    fitted = [item.fit(encoder, context - room) for item in items]
    journal = Journal(run.folder / "responses.jsonl")
    with subject.open_on_demand(chat=chat) as backend:
        answers = generate_once(backend, [f.prompt for f in fitted], decoding, journal, None)
    result = {
        "scores": [round(100 * items[answer.index].score(answer.text), 2) for answer in answers],
        "tokens": [prompt.tokens for prompt in fitted],
        "tokens_cut": [prompt.tokens_cut for prompt in fitted],
    }
    return Done(result, subject.backend_name)


def long_items(settings: Benchmark, folder: Path, data: Path | None) -> list[LongItem]:
    read, write = {
        "zeroscrolls": (zeroscrolls.read_zeroscrolls, stand_ins.write_zeroscrolls),
        "leval": (leval.read_leval, stand_ins.write_leval),
    }[settings.suite]
    if settings.stand_in:
        write(path := folder / "stand-in", settings.task)
    else:
        path = locate(f"{settings.suite}-{settings.task}", data)
    if not (items := read(path, settings.task)):
        raise InputError(f"{path}: holds no question")
    return items[: settings.limit]
