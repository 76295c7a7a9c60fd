"""What a training is. The defaults are the paper's. Reading this imports no torch."""

from typing import Literal, Self

from pydantic import Field, PositiveInt, model_validator

from posbias.errors import InputError, unknown
from posbias.models.interface import Source
from posbias.settings import Settings
from posbias.training.recipe import Recipe
from where_is_answer.data.films import Films
from where_is_answer.data.generators import People
from where_is_answer.data.published import data_sets

PAPER_RECIPE = Recipe(
    steps=3000, batch_size=256, learning_rate=1e-5, schedule="linear", steps_per_checkpoint=100
)
NOISE = 0.2
DROPOUT = 0.2  # on Wiki2023+; 0.5 on synthetic data

Style = Literal["model", "authors"]  # whose way to word the samples; see `Wording`


class Regularisers(Settings):
    """With no field set, AR."""

    noise: float = Field(default=0, ge=0, lt=1)  # D-AR: the share of input tokens replaced
    shuffle: bool = False
    dropout: float = Field(default=0, ge=0, lt=1)  # of attention

    noisy_questions: bool = False
    loss_at_replaced: bool = True  # on predicting a token whose input was replaced
    balanced: bool = False  # questions are drawn again, so that each position has as many
    average: Literal["tokens", "samples"] = "tokens"  # the authors' code's, or their paper's


def method_fields(name: str, noise: float = NOISE, dropout: float = DROPOUT) -> dict[str, float]:
    """From a name such as "D-AR + Shuffle", in any letter case."""
    known: dict[str, dict[str, float]] = {
        "ar": {},
        "d-ar": {"noise": noise},
        "shuffle": {"shuffle": True},
        "attn-drop": {"dropout": dropout},
    }
    fields: dict[str, float] = {}
    for part in name.replace(",", "+").split("+"):
        if (part := "-".join(part.lower().split())) not in known:
            raise InputError(unknown("recipe", part, known))
        fields |= known[part]
    return fields


class Scratch(Settings):
    """A Llama with random weights, and a token for each word of the corpus."""

    layers: PositiveInt = 3
    width: int = Field(default=128, gt=0, multiple_of=32)


class Data(Settings):
    published: Literal["wiki2023", "synthlang"] | None = None
    people: People | None = None
    films: Films | None = None

    @model_validator(mode="after")
    def _has_one(self) -> Self:
        if [self.published, self.people, self.films].count(None) != 2:
            raise ValueError("give one of published, people and films")
        return self

    @property
    def data_sets(self) -> tuple[str, ...]:
        if self.published:
            return data_sets(self.published)
        return self.films.data_sets if self.films else ()

    @property
    def completes(self) -> bool:
        return bool(self.people and self.people.asked_as == "completion")


class Paraphrasing(Settings):
    data: Data
    writer: Source
    count: PositiveInt = 4  # of each document
    max_new_tokens: PositiveInt = 512


class Training(Settings):
    """A training of the graph. `where-is-answer train` brings its own corpus instead."""

    start: Source | Scratch
    data: Data
    method: Regularisers = Regularisers()
    recipe: Recipe = PAPER_RECIPE
    wording: Style = "model"
    swap: PositiveInt = 1  # k
    max_tokens: PositiveInt = 512  # a longer document is cut, and counted
    paraphrases: Paraphrasing | str | None = None  # a string is a file


class Asking(Settings):
    sampled: bool = True  # the paper's decoding; else greedy
    max_new_tokens: PositiveInt = 64
    documents: PositiveInt = 500  # the most on which perplexity and entropy are measured
    binding: bool = False  # also measure binding and identification, and judge the claims by them


class RecallTest(Asking):
    lesson: Training
    split: Literal["val", "test"] = "test"
