"""How long each cure of a comparison will take, from the device's speed and then from the runs."""

from collections.abc import Iterable, Mapping
from functools import cached_property
from itertools import pairwise
from math import ceil
from typing import NamedTuple

from pos2distill.cure import ASKED, Pos2Distill
from posbias.evaluation import costs
from posbias.evaluation.sweep import Trials
from posbias.evaluation.work import Work
from posbias.experiments.runs.costs import Speed
from posbias.experiments.runs.store import RunStore
from posbias.models.encoding import shared_length
from posbias.models.subject import Subject
from posbias.reports.cost_plan import amount
from posbias.reports.text_tables import to_columns
from posbias.tasks.questions import Split
from posbias.tasks.task import Task
from position_bias.methods import BASE, Config, Method, declare

LONGEST_TIMED = 4000  # tokens of a prompt
SECONDS_TO_LOAD = 1.0  # for each run, and each 100M parameters
SAMPLED_QUESTIONS = 5
TEACHER = "finding the teacher's position"  # stands among the runs


class _Prompts(NamedTuple):
    """What a sample of the real prompts shows."""

    tokens: int = 0  # of one
    longer: float = 1.0  # so many times what `Work` estimates
    new: float = 1.0  # the share of tokens that is not cached


class Forecast:
    def __init__(
        self, config: Config, subject: Subject, task: Task, names: Iterable[str], find_teacher: bool
    ) -> None:
        """`names` are the methods that will be tried."""
        self._subject = subject
        self._pace = 1.0 if subject.has_weights else None  # time taken, over time expected
        self._parameters = 1.0
        self._prompts = _Prompts()
        if subject.has_weights:
            from posbias.models.loading import count_weights  # a server needs no torch

            self._parameters = count_weights(subject.config)
            self._prompts = _prompts_of(subject, task, config.seed)
        self._expected, self._taken = 0.0, 0.0  # seconds, of the methods that have been timed

        self._methods = declare(_within_the_data(config, task))
        self._works = {n: {run.setup: run.work for run in self._methods[n].runs} for n in names}
        for name in self._works:
            if find_teacher and has_teacher(self._methods[name]):
                from pos2distill.user_training import MEASURED_QUESTIONS

                asked = _count(task, "search", MEASURED_QUESTIONS, config.seed)
                sweep = config.task.changed(limit=asked, as_retrieved=False)
                self._works[name][TEACHER] = costs.sweep_work(sweep)
        self._done: set[str] = set()

    @cached_property
    def order(self) -> list[str]:
        """The base model, and then the methods by the time that they still need."""
        return sorted(self._works, key=lambda n: n != BASE and self._seconds(self._left(n)))

    def minutes(self, *names: str) -> float | None:
        """For what is left of these methods. Unknown for a server, until one has been timed."""
        return self._pace and self._pace * self._seconds(self._left(*names)) / 60

    def note_finished(self, methods: Mapping[str, Method], store: RunStore) -> None:
        for name, method in methods.items():
            runs = zip(method.runs, self._methods[name].runs, strict=True)
            self._done |= {estimated.setup for run, estimated in runs if store.record(run)}
            if has_teacher(method) and store.record(method.test):
                self._done.add(TEACHER)

    def note_time(self, name: str, seconds: float) -> None:
        """The method is done, and its time corrects those of the others."""
        if left := self._left(name):
            self._expected += self._seconds(left)
            self._taken += seconds
            self._pace = self._taken / self._expected
        self._done |= self._works[name].keys()

    def __str__(self) -> str:
        """A run that two methods share counts for the cheaper one."""
        if self._pace is None:
            return f"Cures to try, the cheapest first: {len(self.order) - 1}."
        from posbias.models.loading import device_name

        grid = [["method", "tokens read", "trained on", "minutes"]]
        for number, name in enumerate(self.order):
            earlier = self._left(*self.order[:number])
            own = {run: work for run, work in self._left(name).items() if run not in earlier}
            tokens = (sum(getattr(w, kind) for w in own.values()) for kind in ("read", "trained"))
            amounts = (amount(self._prompts.longer * count) for count in tokens)
            grid.append([self._methods[name].label, *amounts, f"{self._seconds(own) / 60:.1f}"])
        return (
            f"{to_columns(grid)}\nAbout {self.minutes(*self.order):.0f} minutes on "
            f"{device_name(self._subject.device)}. --methods or --budget picks fewer cures."
        )

    @cached_property
    def _speed(self) -> Speed:
        """For tokens as `Work` estimates them. It is measured only if some work is left."""
        if not self._subject.has_weights:
            return Speed()
        tokens, longer, new = self._prompts
        speed = _measured(self._subject, min(tokens, LONGEST_TIMED))
        return speed.changed(read=speed.read / longer / new, trained=speed.trained / longer)

    def _left(self, *names: str) -> dict[str, Work]:
        works = {run: work for name in names for run, work in self._works[name].items()}
        return {run: work for run, work in works.items() if run not in self._done}

    def _seconds(self, works: Mapping[str, Work]) -> float:
        loading = SECONDS_TO_LOAD * self._parameters / 1e8 * self._subject.has_weights
        return sum(loading + self._speed.seconds(work, self._parameters) for work in works.values())


def has_teacher(method: Method) -> bool:
    """Such a method needs the model's best position, which is measured first."""
    return any(isinstance(treatment.cure, Pos2Distill) for treatment in method.cures)


def _within_the_data(config: Config, task: Task) -> Config:
    """The options are upper limits, and a file may have fewer questions."""
    strategy = config.strategy
    teaching = config.teaching
    trainable = _count(task, "train", round(ASKED * teaching.questions), config.seed) / ASKED
    return config.changed(
        task=config.task.changed(limit=_count(task, "test", config.task.limit, config.seed)),
        strategy=strategy.changed(examples=_count(task, "search", strategy.examples, config.seed)),
        teaching=teaching.changed(questions=max(1, round(trainable))),
    )


def _count(task: Task, split: Split, most: int, seed: int) -> int:
    return max(1, sum(1 for _ in task.changed(limit=most).questions_in(split, seed)))


def _prompts_of(subject: Subject, task: Task, seed: int) -> _Prompts:
    trials = Trials(task.changed(limit=SAMPLED_QUESTIONS), seed, "test", subject)
    prompts = [trials.encoder.encode(trial.prompt, 0) for trial in trials]
    tokens = sum(map(len, prompts))
    new = 1 - sum(shared_length(*pair) for pair in pairwise(prompts)) / tokens
    length = tokens // len(prompts)
    return _Prompts(length, length / costs.prompt_tokens(task.settings), new)


def _measured(subject: Subject, tokens: int) -> Speed:
    """Two layers of the model's width, on prompts as long as the task's, for attention's share.

    vLLM would take longer to start than a forecast may.
    """
    from posbias.experiments.runs.speed_trial import Size, measure_speed, size_for

    largest = size_for(subject.device)
    width = min(subject.config.get_text_config().hidden_size, largest.width)
    prompts = min(largest.prompts, ceil(largest.prompts * largest.tokens / tokens))
    size = Size(width, 2, prompts, tokens)
    return measure_speed(subject.device, subject.source.dtype, "transformers", size)
