"""What one training is. The defaults are the paper's protocol."""

from typing import Literal, NamedTuple

from pydantic import Field, field_validator

from posbias.settings import Settings

ITEMS = 8
TOKENS = 2 * ITEMS + 1  # item, label, ..., item, label, query
WIDTH = 64
CLASSES = 2048
LABELS = 32
BATCH = 128
GAPS = ("first-middle", "first-last", "middle-last")

Encoding = Literal["none", "sinusoidal", "rope", "decay"]
Answers = Literal["uniform", "ends", "first", "middle", "last"]
Vocabulary = Literal["gaussian", "fixed"]
DataScale = Literal["std", "variance"]
Omega = Literal["fresh", "same"]


class Shape(NamedTuple):
    """What a compiled program depends on. All other settings reach it as arrays."""

    depth: int
    residual: bool
    rope: bool


class Setup(Settings):
    depth: int = Field(default=2, ge=1)
    residual: bool = False
    mask: str = "causal"
    encoding: Encoding = "none"
    answers: Answers = "uniform"  # where the answer lies in training
    vocabulary: Vocabulary = "gaussian"
    data_scale: DataScale = "std"  # which of the two is 1/64: the paper's, or its code's
    middle: Literal[4, 5] = 5  # the paper says item 4, and its code takes item 5
    test_omega: Omega = "fresh"
    steps: int = Field(default=100_000, ge=0)
    test_sequences: int = Field(default=10_000, ge=1)

    @field_validator("mask")
    @classmethod
    def _known_mask(cls, name: str) -> str:
        from emergence_theory.masks import make_mask  # NumPy is too slow for --help

        make_mask(name, TOKENS)
        return name

    @property
    def shape(self) -> Shape:
        return Shape(self.depth, self.residual, self.encoding == "rope")

    @property
    def places(self) -> dict[str, int]:
        """The named positions, as item indices from 0."""
        return {"first": 0, "middle": self.middle - 1, "last": ITEMS - 1}


PROTOCOL = Setup()
