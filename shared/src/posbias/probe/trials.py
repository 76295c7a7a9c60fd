"""The prompts of a sweep: every question at every position, made afresh on each pass."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import groupby, islice
from pathlib import Path
from typing import Any

from posbias.backends.encoding import PromptEncoder
from posbias.backends.interface import Decoding
from posbias.backends.loading import load_config, load_tokenizer
from posbias.data.key_values import key_value_lists
from posbias.data.prompts import BUILT_IN, build_prompt, read_template
from posbias.data.question_file import QuestionFile
from posbias.data.questions import Question, Split, split_of
from posbias.errors import InputError
from posbias.probe.settings import DEFAULT_PAIRS, Sweep, choose_positions


@dataclass(frozen=True)
class Trial:
    id: str  # of the question
    position: int
    prompt: str
    answers: tuple[str, ...]


class Trials:
    """Loads a model's tokenizer and config, but not its weights. If it is `served`, neither."""

    def __init__(
        self, sweep: Sweep, seed: int, split: Split = "test", served: bool = False
    ) -> None:
        self._sweep, self._seed, self._split = sweep, seed, split
        self._file = None
        if sweep.data:
            path = Path(sweep.data)
            self._file = QuestionFile(path, sweep.items, sweep.columns, sweep.passage_words)
        self._notes: list[str] = []
        kind = self._file.kind if self._file else "kv"
        self.items = self._file.items if self._file else sweep.items or DEFAULT_PAIRS
        self.positions = choose_positions(sweep.positions, self.items)
        own = sweep.template
        self._template = read_template(Path(own), kind) if own else BUILT_IN[kind]

        self.config: Any = None
        chat = kind == "qa" if sweep.chat is None else sweep.chat
        self.encoder = PromptEncoder(None, chat, None)
        if not served:
            tokenizer = load_tokenizer(sweep.model, sweep.revision)
            self.config = load_config(sweep.model, sweep.revision)
            chat = chat and (bool(tokenizer.chat_template) or sweep.chat is not None)
            self.encoder = PromptEncoder.for_model(tokenizer, self.config, chat=chat)

        # Then the response can only start with the answer.
        self.in_quotes = self._template.endswith('"') and not chat
        short = self.in_quotes and not self._file and sweep.kv_form == "short"
        # As in the benchmark, a passage's answer ends with its line, and a value may come later.
        stop = ('"', "\n") if self.in_quotes else ("\n",) if kind == "qa" else ()
        self.decoding = Decoding(
            max_new_tokens=sweep.max_new_tokens or (8 if short else 100), stop=stop
        )

    def __iter__(self) -> Iterator[Trial]:
        count = 0
        for question in self.questions():
            count += 1
            for position in self.positions:
                yield self.trial(question, position)
        if not count:
            short = " with so short a passage" * bool(self._sweep.passage_words)
            raise InputError(
                f"{self._sweep.data}: none of its questions{short} is in the {self._split} split"
            )
        if self._file:
            stopped = [f"Reading stopped at the limit of {count} questions."]
            self._notes = self._file.notes() + stopped * (count == self._sweep.limit)

    def questions(self) -> Iterator[Question]:
        return islice(self._questions(), self._sweep.limit)

    def trial(self, question: Question, position: int) -> Trial:
        prompt = build_prompt(self._template, question, position)
        return Trial(question.id, position, prompt, question.answers)

    def by_question(self) -> list[list[Trial]]:
        return [list(trials) for _, trials in groupby(self, lambda trial: trial.id)]

    def ideal_response(self, trial: Trial) -> str:
        """The first gold answer, as it would follow the prompt."""
        return ("" if self.in_quotes else self.encoder.separator) + trial.answers[0]

    def check(self) -> None:
        """Read all questions, and refuse a prompt that does not fit."""
        for trial in self:
            self.prompt_tokens(trial)

    def notes(self) -> list[str]:
        """What the reader should know about the data. Complete after one pass."""
        return self._notes

    def prompt_tokens(self, trial: Trial) -> int | None:
        """Also refuses a prompt that does not fit. Unknown for a served model."""
        if self.encoder.tokenizer is None:
            return None
        try:
            return len(self.encoder.encode(trial.prompt, self.decoding.max_new_tokens))
        except InputError as error:
            where = f"{self._sweep.data}, record" if self._file else "list"
            raise InputError(f"{where} {trial.id}: {error}; ask for fewer items") from None

    def _questions(self) -> Iterator[Question]:
        if self._file is None:
            form = self._sweep.kv_form
            return key_value_lists(pairs=self.items, form=form, split=self._split, seed=self._seed)
        everything = self._split == "test" and not self._sweep.test_split_only
        return (q for q in self._file if everything or split_of(q.text) == self._split)
