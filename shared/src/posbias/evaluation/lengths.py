"""How many items fill the length in tokens that a user asks for."""

from functools import cache

from posbias.errors import InputError
from posbias.evaluation.sweep import Trials
from posbias.models.http_backend import HttpBackend
from posbias.models.http_client import Server
from posbias.models.subject import Subject
from posbias.tasks.task import Task

CHARACTERS_A_TOKEN = 4  # assumed, where neither a tokenizer nor a server counts


def longest_prompt(subject: Subject, trials: Trials) -> float:
    """In tokens. A server is sent one prompt, the longest in bytes, and gives its own count."""
    prompts = (trial.prompt for trial in trials)
    if subject.has_weights:
        return max(map(trials.encoder.length, prompts))
    prompt = max(prompts, key=lambda text: len(text.encode(errors="replace")))
    if isinstance(subject.backend, Server):
        with subject.open(chat=trials.encoder.chat) as backend:
            assert isinstance(backend, HttpBackend)
            usage = backend.short_reply(prompt).usage
        if usage and usage["prompt_tokens"]:
            return usage["prompt_tokens"]
    return len(prompt) / CHARACTERS_A_TOKEN


def with_tokens(subject: Subject, task: Task, tokens: int, seed: int) -> Task:
    """With about as many items as keep every prompt and its response within so many tokens."""

    @cache
    def longest(items: int, questions: int) -> float:
        sized = task.changed(items=items, positions=(1,), limit=questions)
        trials = Trials(sized, seed, "test", subject)
        return longest_prompt(subject, trials) + trials.decoding.max_new_tokens

    def has_questions(items: int) -> bool:  # one with two gold passages needs three items
        return any(task.changed(items=items).questions_in("test", seed))

    limit = task.settings.limit
    items = fewest = next(filter(has_questions, range(2, task.items)), task.items)
    if (shortest := longest(items, limit)) > tokens:
        raise InputError(f"--tokens {tokens}: {items} items and a response take {shortest:.0f}")
    for _ in range(4):  # a prompt also has words of its own, so this nears the answer from below
        items = max(items, int(items * tokens / longest(items, min(3, limit))))
    while (found := longest(items, limit)) > tokens:
        items = max(fewest, min(items - 1, int(items * tokens / found)))
    return task.changed(items=items)
