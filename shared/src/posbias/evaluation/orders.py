"""How often the order of a log's passages changes the answer. That needs no reference or gold."""

import re
from collections import Counter
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass, replace
from itertools import groupby, islice
from pathlib import Path
from random import Random

from posbias.evaluation.evaluate import Samples
from posbias.evaluation.intervals import PERCENT, Estimate, over_questions
from posbias.evaluation.judging import judged
from posbias.evaluation.sweep import Trials
from posbias.journal import Entry
from posbias.models.interface import Usage
from posbias.models.subject import Subject
from posbias.tasks.prompts import Prompt
from posbias.tasks.question_file import questions_logged_in
from posbias.tasks.questions import Document
from posbias.tasks.reading.raw_question import windows
from posbias.tasks.reading.record_file import is_short
from posbias.tasks.same_answer import same_answer
from posbias.tasks.task import Task, TaskSettings, Trial

# A trial's `position` is the number of its order here, from 1.
ORDERS = ("as logged", "as logged, again", "reversed", "halves swapped", "shuffled")
LOGGED, AGAIN = 1, 2
NO_OTHER_ORDER = "had no two different passages, and were skipped"
SHUFFLES = 20  # tries at an order that is none of the others


class Reorderings(Trials):
    """Each question of a log twice as it was logged, and in up to three other orders."""

    def __init__(
        self, settings: TaskSettings, seed: int, subject: Subject, scored: Collection[str] = ()
    ) -> None:
        """`scored` are the ids of the questions that are asked by position, and so not here."""
        super().__init__(Task(settings.changed(positions=None)), seed, "test", subject)
        self._scored = set(scored)

    def __iter__(self) -> Iterator[Trial]:
        limit = self.task.settings.limit
        counts: Counter[str] = Counter()
        asked = 0
        for question, prompts in islice(self._prompts(counts), limit):
            asked += 1
            yield from (Trial(question, order, parts, ()) for order, parts in prompts.items())
        self.notes = []
        if count := counts[NO_OTHER_ORDER]:  # the reading for scores has noted the rest
            self.notes.append(f"{count} of the records read {NO_OTHER_ORDER}.")
        if asked == limit:
            self.notes.append(f"Asking in other orders stopped at the limit of {limit} questions.")

    def _prompts(self, counts: Counter[str]) -> Iterator[tuple[str, dict[int, Prompt]]]:
        settings = self.task.settings
        # The log is read no further than the scored questions needed.
        last = max(map(int, self._scored)) if len(self._scored) == settings.limit else None
        for question in questions_logged_in(settings):
            if last and int(question.id) > last:
                return
            if question.id in self._scored:
                continue
            width = settings.passage_window
            cut = [windows(p, width)[0] if width else p for p in question.passages]
            short = [p for p in cut if is_short(p, settings.passage_words)]
            orders = _orders(tuple(short[: settings.items]), Random(f"{self._seed}{question.text}"))
            if len(orders) == AGAIN:
                counts[NO_OTHER_ORDER] += 1
                continue
            prompt = Prompt(question.text, (), "qa", self.task.template)
            yield question.id, {n: replace(prompt, items=items) for n, items in orders.items()}


def _orders(logged: tuple[Document, ...], random: Random) -> dict[int, tuple[Document, ...]]:
    """By their numbers. One that equals an earlier one is left out, except for `AGAIN`."""
    half = len(logged) // 2
    others = [logged[::-1], logged[half:] + logged[:half]]
    shuffles = (tuple(random.sample(logged, len(logged))) for _ in range(SHUFFLES))
    others.append(next((s for s in shuffles if s not in (logged, *others)), logged))
    orders = {LOGGED: logged, AGAIN: logged}
    for number, order in enumerate(others, AGAIN + 1):
        if order not in orders.values():
            orders[number] = order
    return orders


@dataclass(frozen=True)
class Changes:
    """Whether each answer differs from the one that its question got first, as it was logged."""

    changed: dict[str, dict[int, bool]]  # by question and order; each has `AGAIN` and another
    questions: dict[str, str]  # the texts of all that were asked
    samples: list[Entry]
    usage: Usage | None  # of a server
    notes: list[str]

    @property
    def reordered(self) -> Estimate:
        """In percent. A question counts once, with the mean over its other orders."""
        return over_questions([_mean_reordered(c) for c in self.changed.values()], PERCENT)

    @property
    def repeated(self) -> Estimate:
        return over_questions([100 * c[AGAIN] for c in self.changed.values()], PERCENT)

    @property
    def excess(self) -> Estimate:
        """`reordered` minus `repeated`, in points. Zero is expected of a model blind to order."""
        pairs = [_mean_reordered(c) - 100 * c[AGAIN] for c in self.changed.values()]
        return over_questions(pairs, (-100, 100))


def _mean_reordered(changed: dict[int, bool]) -> float:
    others = [is_changed for order, is_changed in changed.items() if order != AGAIN]
    return 100 * sum(others) / len(others)


def changes_into(
    folder: Path,
    subject: Subject,
    trials: Reorderings,
    before_writing: Callable[[], None] = lambda: None,
) -> Changes:
    """Answer whatever `folder` lacks. A sample's key has its order, so `AGAIN` is really sent."""
    stored = Samples(folder, subject, trials)
    stored.answer_the_rest(before_writing)
    asked = [(trial, stored.graded_anew(trial)) for trial in trials]
    samples: list[Entry] = [
        sample | {"order": ORDERS[trial.position - 1]} for trial, sample in asked
    ]
    stored.log.replace(samples)

    # Each later answer, with the first as its trial's reference. A missing one is no change.
    pairs: list[tuple[Trial, str]] = []
    for _, group in groupby(asked, lambda pair: pair[0].id):
        answers = {trial: sample for trial, sample in group if sample["answer"]}
        orders = [trial.position for trial in answers]
        if orders[:2] == [LOGGED, AGAIN] and orders[2:]:
            (_, first), *later = answers.items()
            for trial, sample in later:
                reference = _completed(first, sample["answer"])
                pairs.append((replace(trial, answers=(reference,)), _completed(sample, reference)))

    notes = [*trials.notes, *stored.notes]
    notes += dict.fromkeys(note for sample in samples for note in sample.get("notes", ()))
    changed: dict[str, dict[int, bool]] = {}
    agreed = _agreements(pairs, trials.task, subject, folder, notes)
    for (trial, _), agrees in zip(pairs, agreed, strict=True):
        changed.setdefault(trial.id, {})[trial.position] = not agrees
    spent = [Usage(**sample["spent"]) for sample in samples if "spent" in sample]
    questions = {trial.id: trial.parts.question for trial, _ in asked}
    return Changes(changed, questions, samples, sum(spent, Usage()) if spent else None, notes)


def _completed(sample: Entry, other: str) -> str:
    """Its answer. If that was cut off within a word, as in "May 201", `other` supplies the rest."""
    answer = sample["answer"]
    if "ran_out_of_tokens" not in sample["flags"]:
        return answer
    found = re.search(rf"(?<!\S){re.escape(answer.split()[-1])}(\w*)", other, re.ASCII)
    return answer + found[1] if found else answer


def _agreements(
    pairs: list[tuple[Trial, str]], task: Task, subject: Subject, folder: Path, notes: list[str]
) -> list[bool]:
    """Equal texts agree. Others are left to the judge, the scorer or the rules, as `notes` says."""
    unequal = [(trial, answer) for trial, answer in pairs if answer not in trial.answers]
    if judge := task.settings.judge:
        samples = [{"response": answer, "flags": []} for _, answer in unequal]
        marked = judged(samples, [trial for trial, _ in unequal], task.settings, subject, folder)
        marks = [sample["guarded"] for sample in marked]
        notes.append(f"Whether two answers agree is model-labelled, by {judge}.")
        if unclear := sum("judge_unclear" in sample["flags"] for sample in marked):
            notes.append(f"{unclear} pairs got no yes or no from the judge, and count as changed.")
    elif task.is_right:
        marks = [task.is_right(trial, answer) for trial, answer in unequal]
        notes.append(f"Answers were compared by {task.settings.scorer}, with the first as right.")
    else:
        marks = [same_answer(t.answers[0], answer, t.parts) for t, answer in unequal]
        notes.append(
            "Answers were compared by their names, numbers and key words, so a paraphrase in "
            "wholly other words counts as a change; --judge MODEL compares their meaning."
        )
    in_turn = iter(marks)
    return [answer in trial.answers or next(in_turn) for trial, answer in pairs]
