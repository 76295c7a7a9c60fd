"""`evaluate`: the one way in which a subject is asked a task, and its file `samples.jsonl`."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack
from dataclasses import asdict, replace
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

from posbias.console import progress, say
from posbias.errors import InputError
from posbias.evaluation.grading import grade, whole_answers
from posbias.evaluation.judging import judged
from posbias.evaluation.scores import EARLIER_ANSWERS, Scores
from posbias.evaluation.sweep import Trials
from posbias.files import digest
from posbias.journal import Entry, Journal
from posbias.models.decoding import REASONING_TOKENS, Decoding, UntilAnswered, reasoning_end
from posbias.models.http_backend import REFUSED, HttpBackend
from posbias.models.http_client import Server
from posbias.models.interface import Backend, Completion, Usage
from posbias.models.metering import count_on_meter
from posbias.models.remembered import completions_once
from posbias.models.subject import Subject
from posbias.tasks.prompts import Prompt
from posbias.tasks.questions import Split
from posbias.tasks.task import Task, Trial
from posbias.text_files import say_once

SAMPLES, EARLIER_SAMPLES = "samples.jsonl", "earlier-samples.jsonl"
CALLS = "calls.jsonl"  # the single calls of a cure that makes several for a question
REUSED = "Stored answers are reused. If the server has new weights under its name, change --out"


def evaluate(subject: Subject, task: Task, split: Split = "test", seed: int = 0) -> Scores:
    """Ask every question of a split at every position. A cure must never ask for "test"."""
    with TemporaryDirectory() as folder:
        return evaluate_into(Path(folder), subject, task, split, seed)


def evaluate_into(
    folder: Path,
    subject: Subject,
    task: Task,
    split: Split = "test",
    seed: int = 0,
    before_writing: Callable[[], None] = lambda: None,
) -> Scores:
    """Answer whatever `folder` lacks. Every input is checked before the folder is changed."""
    trials = Trials(task, seed, split, subject)
    samples = Samples(folder, subject, trials)
    samples.answer_the_rest(before_writing)

    # In the prompts' order, so that a resumed run leaves the same file as an unbroken one.
    graded = list(map(samples.graded_anew, trials))
    scores = Scores(items=trials.items, notes=[*trials.notes, *samples.notes])
    if judge := task.settings.judge:
        graded = judged(graded, trials, task.settings, subject, folder)
        scores.notes.append(f"The marks are model-labelled, by {judge}.")
    samples.log.replace(graded)
    for sample in graded:
        scores.add(sample)
    return scores


def supersede_answers(folder: Path) -> None:
    """All in and below it are asked again. The old ones stay, under names that nothing reads."""
    for name in (SAMPLES, EARLIER_SAMPLES, CALLS):
        for path in list(folder.rglob(name)):
            path.replace(path.with_name(f"superseded-{name}"))


class _NeedsMoreTokens(Exception):
    """A response ended in its reasoning, and the budget can still be raised."""


class Samples:
    """A subject's responses to some trials, each on disk the moment it is given.

    Making one refuses a prompt that does not fit, and changes nothing on disk.
    """

    def __init__(self, folder: Path, subject: Subject, trials: Trials) -> None:
        self._subject = subject
        self._trials = trials
        self.notes: list[str] = []
        sweep = trials.task.settings
        patches = [patch.identity for patch in subject.patches]
        self._context = [*subject.answerer, *(patches or [None]), trials.encoder.chat]
        self._context += [asdict(trials.decoding), *["rewritten"] * len(subject.rewrites)]
        self._calls = None
        self._lacks_calls = False  # a server has refused one of a cure's several calls
        if subject.answer:
            self._context.append("answering")
            self._calls = Journal(folder / CALLS)
        self._tokens = {self._key(trial): trials.prompt_tokens(trial) for trial in trials}
        self.log, self._earlier = (
            Journal(folder / name, ("response", "flags")) for name in (SAMPLES, EARLIER_SAMPLES)
        )

        self._decoding = trials.decoding
        self._most_tokens = trials.decoding.max_new_tokens
        if sweep.scoring == "guarded":
            self._decoding = whole_answers(trials)
            longest = max(tokens or 0 for tokens in self._tokens.values())
            room = trials.encoder.limit - longest if trials.encoder.limit else REASONING_TOKENS
            self._most_tokens = sweep.max_new_tokens or min(REASONING_TOKENS, room)

    def answer_the_rest(self, before_writing: Callable[[], None]) -> None:
        stored = [*self._earlier.entries.values(), *self.log.entries.values()]
        whole = [e for e in stored if e["key"] in self._tokens and self._is_whole(e)]
        served = self._served_now(whole)
        known = {entry["key"]: entry for entry in whole if not _is_of_another_model(entry, served)}
        if known and isinstance(self._subject.backend, Server):
            say_once(REUSED)
        with ExitStack() as stack:
            backend = None
            if len(known) < len(self._tokens):
                backend = stack.enter_context(self._subject.open(chat=self._trials.encoder.chat))
            before_writing()
            if any(_is_of_another_model(entry, served) for entry in self.log.entries.values()):
                say(f"The server now answers with another model, {served!r}")
                if self._calls:
                    self._calls.replace(())
            dropped = (e for key, e in self.log.entries.items() if known.get(key) is not e)
            others = []
            for entry in dropped:
                if met_a_refusal(entry):
                    count_on_meter(Usage(**entry.get("spent", {})))
                else:
                    others.append(entry)
            if others:
                self._earlier.replace([*self._earlier.entries.values(), *others])
                say(f"{len(others)} samples of other settings were moved to {EARLIER_SAMPLES}")
            self.log.replace(known.values())
            count = stack.enter_context(progress("answers", len(self._tokens), len(known)))
            if backend is None:
                return
            try:
                self._ask(backend, count)
            except _NeedsMoreTokens:
                say(f"The model reasons, so it gets {self._most_tokens} tokens (--max-new-tokens)")
                self._decoding = replace(self._decoding, max_new_tokens=self._most_tokens)
                self._ask(backend, count)

    def graded_anew(self, trial: Trial) -> Entry:
        stored = self.log.entries[self._key(trial)]
        size = stored.get("prompt_characters", len(trial.prompt))  # the first release kept none
        return stored | self._grades(trial, _completion(stored)) | {"prompt_characters": size}

    def _ask(self, backend: Backend, count: Callable[[int], None]) -> None:
        in_flight: dict[int, tuple[Trial, Entry]] = {}
        answered, budget = set(self.log.entries), self._decoding.max_new_tokens

        def prompts() -> Iterator[Prompt]:
            for index, trial in enumerate(t for t in self._trials if self._key(t) not in answered):
                asked, tokens = trial, self._tokens[self._key(trial)]
                if self._subject.rewrites:
                    asked = replace(trial, parts=self._subject.rewrite(trial.parts))
                    tokens = self._trials.prompt_tokens(asked)
                size = {"prompt_tokens": tokens, "prompt_characters": len(asked.prompt)}
                in_flight[index] = trial, size
                yield asked.parts

        complete = partial(self._complete, backend)
        for done in self._subject.respond(prompts(), complete, self._decoding):
            trial, size = in_flight.pop(done.index)
            sample = {"id": trial.id, "position": trial.position, "answers": trial.answers}
            sample |= {"response": done.text, **self._grades(trial, done)}
            sample |= {**size, "key": self._key(trial)}
            if isinstance(self._decoding, UntilAnswered):
                sample["max_new_tokens"] = budget
                sample["stop"] = self._decoding.stop
            # The note on refusals must go with them, once the server is mended.
            refused = done.refused or self._lacks_calls
            notes = [note for note in backend.notes if refused or not note.startswith(REFUSED)]
            rare: Entry = {"reasoning": done.reasoning, "notes": notes}
            rare["lacks_calls"] = self._lacks_calls
            if isinstance(backend, HttpBackend):
                sample["spent"] = backend.take_usage().model_dump()
                rare["served_model"] = done.served_model or backend.served_model
                rare["usage"] = done.usage
            self.log.append(sample | {name: value for name, value in rare.items() if value})
            count(1)

    def _complete(
        self, backend: Backend, prompts: Iterable[str], decoding: Decoding
    ) -> Iterator[Completion]:
        """Every call to the model goes through here, also each of a cure's several."""
        if self._calls:
            given = completions_once(lambda: backend, prompts, decoding, self._calls, self._context)
        else:
            given = backend.generate(prompts, decoding)
        can_grow = decoding == self._decoding and decoding.max_new_tokens < self._most_tokens
        for done in given:
            if can_grow and ended_in_reasoning(done):
                raise _NeedsMoreTokens
            if self._calls and done.refused:
                self._lacks_calls = True
            yield done

    def _served_now(self, stored: list[Entry]) -> str:
        """The model that a server names today. Empty if unknown, or if no sample names one."""
        is_named = any("served_model" in entry for entry in stored)
        if not (is_named and isinstance(self._subject.backend, Server)):
            return ""
        answered = {entry["key"] for entry in stored}
        trial = next(trial for trial in self._trials if self._key(trial) in answered)
        with self._subject.open(chat=self._trials.encoder.chat) as backend:
            assert isinstance(backend, HttpBackend)
            try:
                return backend.short_reply(self._subject.rewrite(trial.parts).text).served_model
            except InputError:
                if len(answered) < len(self._tokens):
                    raise
        self.notes.append(EARLIER_ANSWERS)
        return ""

    def _key(self, trial: Trial) -> str:
        """Names all that the response depends on, so that none is served stale."""
        return digest([self._context, trial.id, trial.position, trial.prompt])

    def _grades(self, trial: Trial, done: Completion) -> Entry:
        grades = grade(trial, done.text, done.ran_out, self._decoding, done.refused)
        return {"answers": trial.answers, **grades}

    def _is_whole(self, stored: Entry) -> bool:
        """Whether asking again would give no more of the response, and no less."""
        done, usual = _completion(stored), self._trials.decoding
        if met_a_refusal(stored):  # the server may have been mended since
            return False
        budget = stored.get("max_new_tokens", usual.max_new_tokens)
        if budget > self._most_tokens or (ended_in_reasoning(done) and budget < self._most_tokens):
            return False
        # By the papers' rule, a response ends with its first line, even in the midst of reasoning.
        # Earlier releases, which stored no `stop`, ended a user's with the first line of answer.
        asked_with = usual
        if "max_new_tokens" in stored:
            asked_with = UntilAnswered(budget, tuple(stored.get("stop", usual.stop)))
        return not asked_with.is_finished(done.text) or self._decoding.is_finished(done.text)


def met_a_refusal(stored: Entry) -> bool:
    """Of its prompt, or of a call that its cure may have needed."""
    return "refused" in stored["flags"] or "lacks_calls" in stored


def _completion(stored: Entry) -> Completion:
    ran_out, refused = (flag in stored["flags"] for flag in ("ran_out_of_tokens", "refused"))
    return Completion(0, stored["response"], ran_out, refused=refused)


def _is_of_another_model(stored: Entry, served: str) -> bool:
    return bool(served) and stored.get("served_model", served) != served


def ended_in_reasoning(done: Completion) -> bool:
    """A server may keep the reasoning to itself, and then gives no text at all."""
    end = reasoning_end(done.text)
    return done.ran_out and (end is None or bool(end or done.reasoning) or not done.text)
