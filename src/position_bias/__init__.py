"""All the cures on one model. This is the one package that may import several papers."""

from os import PathLike
from pathlib import Path
from typing import Any


def load(folder: str | PathLike[str], device: str = "auto") -> tuple[Any, Any]:
    """The model and the tokenizer of the `cure` folder that `position-bias compare` leaves.

    The cure is in place, and the model generates as usual.
    """
    from position_bias.cure_folder import load_cure

    return load_cure(Path(folder), device)
