"""What a cure costs once it is made: time per answer, and perplexity on other text."""

import re
import time
from collections.abc import Iterator
from itertools import islice
from pathlib import Path

from posbias.errors import InputError
from posbias.evaluation.sweep import Trials
from posbias.experiments.runs.run import PendingRun
from posbias.experiments.runs.workers import Done, cured_subject, one_by_one
from posbias.models.interface import Backend
from posbias.models.subject import Subject
from posbias.tasks.questions import split_of
from posbias.tasks.reading.question_file import QuestionFile
from posbias.tasks.sources import locate, with_files
from posbias.tasks.task import Task, open_task
from posbias.text_files import LARGEST_TEXT, PLAIN_TEXT, read_text, suffix_of
from position_bias.methods import TIMED_QUESTIONS

FEWEST_WORDS, MOST_WORDS = 8, 200  # of a passage


@one_by_one
def measure(run: PendingRun) -> Done:
    settings = run.settings
    task = open_task(with_files(run.settings.task, run.data))
    subject = cured_subject(run, settings.task)
    limit = min(task.settings.limit, TIMED_QUESTIONS)
    trials = Trials(task.changed(limit=limit), 0, "test", subject)
    if not subject.has_weights:
        with subject.open(chat=trials.encoder.chat) as backend:
            seconds = _seconds(subject, backend, trials)
        return Done({"seconds": seconds, "log_perplexities": []}, subject.backend_name)

    from posbias.models.transformers_backend import TransformersBackend  # a server needs no torch

    text = settings.text and locate(settings.text, run.data)
    passages = held_out_passages(task, text, settings.passages)
    with subject.model() as model:
        alone = subject.backend_on(model, chat=trials.encoder.chat, share_prefixes=False)
        seconds = _seconds(subject, alone, trials)
        scored = TransformersBackend(model, subject.tokenizer, batch_size=4).score(passages)
        nats = [round(-found.log_probability / found.tokens, 4) for found in scored]
    return Done({"seconds": seconds, "log_perplexities": nats})


def held_out_passages(task: Task, text: Path | None, count: int) -> list[tuple[str, str]]:
    """Each as its first quarter, which is only read, and the rest, which is scored."""
    texts: Iterator[str] = iter(())
    if text and suffix_of(text) in PLAIN_TEXT:
        texts = iter(re.split(r"\n\s*\n", read_text(text, LARGEST_TEXT)))
    elif text:
        questions = QuestionFile(text, 2)
        texts = (q.gold.text for q in questions if q.kind == "qa" and split_of(q.text) == "test")
    elif task.kind == "qa":
        many = task.changed(limit=10 * count, passage_words=None, passage_window=None)
        texts = (question.gold.text for question in many.questions_in("test", 0))
    long_enough = (words for passage in texts if len(words := passage.split()) >= FEWEST_WORDS)
    chosen = [words[:MOST_WORDS] for words in islice(long_enough, count)]
    if text and not chosen:
        raise InputError(f"{text}: holds no held-out passage of {FEWEST_WORDS} words or more")
    return [(" ".join(w[: len(w) // 4]), " " + " ".join(w[len(w) // 4 :])) for w in chosen]


def _seconds(subject: Subject, backend: Backend, trials: Trials) -> list[float]:
    """Of each prompt alone, with any rewriting, and all the calls that its cure makes."""
    prompts = [trial.parts for trial in trials]
    seconds = []
    for prompt in prompts[:1] + prompts:  # a first call is slow
        started = time.perf_counter()
        list(subject.respond([subject.rewrite(prompt)], backend.generate, trials.decoding))
        seconds.append(round(time.perf_counter() - started, 4))
    return seconds[1:]
