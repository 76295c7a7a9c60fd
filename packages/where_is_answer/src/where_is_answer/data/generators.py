"""SynthLang and SynthID in our own words: invented people, with one fact to a sentence."""

import string
from collections.abc import Callable
from functools import cache
from importlib.resources import files
from itertools import product
from random import Random
from typing import Literal, Self

from pydantic import Field, NonNegativeInt, PositiveInt, model_validator

from posbias.settings import Settings
from where_is_answer.data.corpus import Article, Corpus, PlacedQuestion, Split

SYMBOLS = string.ascii_uppercase + string.digits
_SYLLABLES = ["".join(letters) for letters in product("bdfgklmnprstvz", "aeiou")]


class People(Settings):
    """The defaults are the sizes of the paper's SynthLang."""

    facts_about: Literal["languages", "codes"] = "languages"
    facts: int = Field(default=5, ge=1, le=100)
    # How many people's questions are trained on, are for choosing settings, and for the test.
    train: NonNegativeInt = 2000
    val: NonNegativeInt = 500
    test: PositiveInt = 500
    # "yes-no" asks one true and one false question a fact. "completion" starts the sentence.
    asked_as: Literal["question", "yes-no", "completion"] = "question"
    # A code has so many words of so many letters and digits.
    code_words: PositiveInt = 1
    code_letters: PositiveInt = 10
    seed: NonNegativeInt = 0

    @property
    def count(self) -> int:
        return self.train + self.val + self.test

    @model_validator(mode="after")
    def _is_possible(self) -> Self:
        if self.count > 1_000_000:
            raise ValueError("at most a million people can be generated")
        if self.facts_about == "codes" and self.code_words * self.code_letters < 2:
            raise ValueError("a code needs two letters or more")
        return self


@cache
def languages() -> list[str]:
    return (files(__package__) / "languages.txt").read_text(encoding="utf-8").split()


def generate(people: People) -> Corpus:
    """The paper's SynthLang or SynthID. Only a document's first sentence names its person."""
    random = Random(f"people/{people.seed}")
    splits: list[Split] = ["train"] * people.train
    splits += ["val"] * people.val
    splits += ["test"] * people.test
    documents: list[Article] = []
    questions: dict[Split, list[PlacedQuestion]] = {"train": [], "val": [], "test": []}
    for name, split in zip(_names(people.count, random), splits, strict=True):
        values = _values(people, 2 * people.facts, random)  # the second half is false
        pronoun, sentences = random.choice(("Her", "His")), []
        for number, value in enumerate(values[: people.facts]):
            fact = _fact(people, number + 1)
            owner = pronoun if number else f"{name}'s"
            sentences.append(f"{owner} {fact} is {value}.")
            asked = {
                "question": [(f"What is {name}'s {fact}?", value)],
                "completion": [(f"{name}\n{name}'s {fact} is", value)],
                "yes-no": [
                    (f"Is {name}'s {fact} {value}?", "Yes"),
                    (f"Is {name}'s {fact} {values[people.facts + number]}?", "No"),
                ],
            }[people.asked_as]
            questions[split] += [
                PlacedQuestion(text, (answer,), number, name) for text, answer in asked
            ]
        documents.append(Article(name, tuple(sentences)))
    return Corpus(documents, questions)


def _fact(people: People, rank: int) -> str:
    ending = (
        "th" if rank % 100 in (11, 12, 13) else {1: "st", 2: "nd", 3: "rd"}.get(rank % 10, "th")
    )
    return f"{rank}{ending} {people.facts_about.removesuffix('s')}"


def _names(count: int, random: Random) -> list[str]:
    """First and last names recur, so that it takes both to know a person."""
    pool = 2 * int(count**0.5) + 2
    words = _distinct(2 * pool, lambda: "".join(random.choices(_SYLLABLES, k=2)).title())
    pairs = random.sample(range(pool**2), count)
    return [f"{words[pair // pool]} {words[pool + pair % pool]}" for pair in pairs]


def _values(people: People, count: int, random: Random) -> list[str]:
    if people.facts_about == "languages":
        return random.sample(languages(), count)

    def word() -> str:
        return "".join(random.choices(SYMBOLS, k=people.code_letters))

    return _distinct(count, lambda: " ".join(word() for _ in range(people.code_words)))


def _distinct(count: int, draw: Callable[[], str]) -> list[str]:
    drawn: dict[str, None] = {}
    while len(drawn) < count:
        drawn[draw()] = None
    return list(drawn)
