"""A sweep asks one subject one task, with the answer at each position in turn."""

from collections.abc import Iterator
from itertools import groupby

from posbias.errors import InputError
from posbias.models.decoding import Decoding
from posbias.models.encoding import PromptEncoder
from posbias.models.interface import SubjectSettings
from posbias.models.subject import Subject
from posbias.tasks.questions import Question, Split
from posbias.tasks.task import Task, TaskSettings, Trial, open_task


class Sweep(TaskSettings, SubjectSettings):
    """The settings of both, as a scale's file and a run's record write them."""

    @classmethod
    def of(cls, subject: Subject, task: Task) -> "Sweep":
        return cls(**dict(subject.settings), **dict(task.settings))

    @property
    def model_alone(self) -> "Sweep":
        return Sweep(model=self.model, revision=self.revision, dtype=self.dtype)


class Trials:
    """Every question at every position, made afresh on each pass.

    It loads a model's tokenizer and config, but not its weights.
    """

    def __init__(
        self, task: Task | Sweep, seed: int, split: Split = "test", subject: Subject | None = None
    ) -> None:
        """A `Sweep` also names the subject, unless one is given."""
        if subject is None:
            assert isinstance(task, Sweep)
            subject = Subject(task)
        self.task = task = task if isinstance(task, Task) else open_task(task)
        self.items = task.items
        self.positions = task.positions
        self.trial = task.trial
        self._seed = seed
        self._split = split
        sweep = task.settings
        self.notes: list[str] = []  # on the data; complete after one pass

        usual = task.kind == "qa" or bool(
            subject.settings.system or subject.settings.template_arguments
        )
        chat = usual if sweep.chat is None else sweep.chat
        self.encoder = PromptEncoder(None, chat, None)
        if subject.has_weights:
            chat = chat and (bool(subject.tokenizer.chat_template) or sweep.chat is not None)
            self.encoder = subject.encoder(chat=chat)

        # Then the response can only start with the answer.
        self.in_quotes = task.template.endswith('"') and not chat
        short = self.in_quotes and sweep.task_name == "kv" and sweep.kv_form == "short"
        # As in the benchmark, a passage's answer ends with its line, and a value may come later.
        stop: tuple[str, ...] = (
            ('"', "\n") if self.in_quotes else ("\n",) if task.kind == "qa" else ()
        )
        if task.stop is not None:
            stop = task.stop
        self.decoding = Decoding(
            max_new_tokens=sweep.max_new_tokens or (8 if short else 100), stop=stop
        )

    def __iter__(self) -> Iterator[Trial]:
        sweep = self.task.settings
        count = 0
        for question in self.questions():
            count += 1
            yield from (self.trial(question, position) for position in self.positions)
        if not count:
            short = " with so short a passage" if sweep.passage_words else ""
            raise InputError(
                f"{self.task.name}: none of its questions{short} is in the {self._split} split"
            )
        self.notes = self.task.notes()
        if repeats := self.task.repeats:
            repeated = f"{repeats} questions repeated an earlier one and its gold, and count once."
            self.notes = [*self.notes, repeated]
        if sweep.data and count == sweep.limit:
            self.notes = [*self.notes, f"Reading stopped at the limit of {count} questions."]

    def questions(self) -> Iterator[Question]:
        return self.task.questions_in(self._split, self._seed)

    def by_question(self) -> list[list[Trial]]:
        return [list(trials) for _, trials in groupby(self, lambda trial: trial.id)]

    def ideal_response(self, trial: Trial) -> str:
        """The first gold answer, as it would follow the prompt."""
        return ("" if self.in_quotes else self.encoder.separator) + trial.answers[0]

    def check(self) -> None:
        """Read all questions, and refuse a prompt that does not fit."""
        for trial in self:
            self.prompt_tokens(trial)

    def prompt_tokens(self, trial: Trial) -> int | None:
        """Also refuses a prompt that does not fit. Unknown without the model's tokenizer."""
        if self.encoder.tokenizer is None:
            return None
        try:
            return len(self.encoder.encode(trial.prompt, self.decoding.max_new_tokens))
        except InputError as error:
            where = f"{self.task.name}, record" if self.task.settings.data else "question"
            raise InputError(f"{where} {trial.id}: {error}; ask for fewer items") from None
