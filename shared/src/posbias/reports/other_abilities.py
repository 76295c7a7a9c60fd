"""What a training did to the rest of a model: perplexity on other text, and general questions."""

from dataclasses import dataclass
from functools import cached_property
from math import exp
from pathlib import Path
from typing import NamedTuple

from posbias.console import say
from posbias.evaluation.intervals import Estimate, over_questions
from posbias.files import digest
from posbias.journal import Journal
from posbias.models.decoding import Decoding
from posbias.models.subject import Subject
from posbias.models.transformers_backend import TransformersBackend
from posbias.reports.text_tables import interval, signed
from posbias.tasks.answers import contains_answer
from posbias.tasks.general_text import as_asked, general_text

JOURNAL, TABLE = "abilities.jsonl", "abilities.csv"
DECODING = Decoding(24)
READ_WORDS = 4  # of a passage, before the scored ones
MOST_RISE = 10  # percent of perplexity, as `compare` allows by default


class Abilities(NamedTuple):
    perplexity: float
    responses: list[str]
    right: list[bool]


@dataclass(frozen=True)
class OtherAbilities:
    base: Abilities
    trained: Abilities

    @property
    def rise(self) -> float:
        """Of the perplexity, in percent."""
        return 100 * (self.trained.perplexity / self.base.perplexity - 1)

    @cached_property
    def change(self) -> Estimate:
        """In accuracy, in points, paired by question."""
        pairs = zip(self.base.right, self.trained.right, strict=True)
        return over_questions([100 * (after - before) for before, after in pairs], (-100, 100))

    @property
    def are_harmed(self) -> bool:
        return self.rise > MOST_RISE or self.change.below_zero

    @property
    def words(self) -> str:
        base, trained = self.base, self.trained
        verdict = (
            "The training harmed the model's other abilities"
            if self.are_harmed
            else "A short check shows no clear harm to the model's other abilities"
        )
        return (
            f"{verdict}: perplexity on other text went from {base.perplexity:.1f} to "
            f"{trained.perplexity:.1f} ({signed(self.rise, 0)}%), and right answers to "
            f"{len(base.right)} general questions from {sum(base.right)} to {sum(trained.right)}, "
            f"by {signed(self.change.value, 1)} points {interval(self.change, 1)}."
        )

    def verdict(self) -> dict[str, object]:
        return {
            "harmed": self.are_harmed,
            "perplexity": {"base": self.base.perplexity, "trained": self.trained.perplexity},
            "questions": len(self.base.right),
            "right": {"base": sum(self.base.right), "trained": sum(self.trained.right)},
        }

    def rows(self) -> list[dict[str, str]]:
        responses = zip(
            _questions().items(), self.base.responses, self.trained.responses, strict=True
        )
        return [
            {"question": question, "answer": answers[0], "base": before, "trained": after}
            for (question, answers), before, after in responses
        ]


def other_abilities(base: Subject, trained: Subject, out: Path) -> OtherAbilities:
    """What is measured is kept in `out`, so a second call loads no model."""
    say("Checking the model's other abilities")
    journal = Journal(out / JOURNAL)
    return OtherAbilities(_measured(base, journal), _measured(trained, journal))


def _measured(subject: Subject, journal: Journal) -> Abilities:
    questions, passages = _questions(), general_text("measured_passages")
    key = digest([subject.answerer, vars(DECODING), list(questions), passages])
    perplexity, responses = journal.once(key, lambda: _ask(subject, list(questions), passages))
    right = list(map(contains_answer, responses, questions.values()))
    return Abilities(perplexity, responses, right)


def _ask(subject: Subject, questions: list[str], passages: list[str]) -> tuple[float, list[str]]:
    """Without the task's system prompt, which may tell the model to answer nothing else."""
    chat = bool(subject.tokenizer.chat_template)
    split = (passage.split() for passage in passages)
    pairs = [(" ".join(words[:READ_WORDS]), " " + " ".join(words[READ_WORDS:])) for words in split]
    with subject.model() as model:
        scored = list(TransformersBackend(model, subject.tokenizer, batch_size=4).score(pairs))
        backend = TransformersBackend(model, subject.tokenizer, chat=chat)
        prompts = [as_asked(question, chat=chat) for question in questions]
        answered = sorted(backend.generate(prompts, DECODING), key=lambda done: done.index)
    nats = -sum(found.log_probability for found in scored) / sum(found.tokens for found in scored)
    return exp(nats), [done.text.strip() for done in answered]


def _questions() -> dict[str, list[str]]:
    """Each with its right answers."""
    lines = (line.split(" | ") for line in general_text("measured_questions"))
    return {question: answers for question, *answers in lines}
