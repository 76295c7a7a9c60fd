"""Text on no task in particular, written for this project by a language model.

What a training rehearses and what its report measures share no line.
"""

from importlib.resources import files
from typing import Literal

Part = Literal[
    "rehearsed_requests", "rehearsed_openings", "measured_questions", "measured_passages"
]


def general_text(part: Part) -> list[str]:
    return files(__name__).joinpath(f"{part}.txt").read_text(encoding="utf-8").splitlines()


def as_asked(request: str, *, chat: bool) -> str:
    """A model without a chat template is given a text to complete."""
    return request if chat else f"Question: {request}\nAnswer:"
