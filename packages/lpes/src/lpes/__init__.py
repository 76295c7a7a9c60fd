"""A searched RoPE scale per layer (Wang et al., Findings of ACL 2026)."""

from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from transformers import PreTrainedModel

    from posbias.rope.patch import RopePatch


def apply(model: "PreTrainedModel", scales_file: str | PathLike[str]) -> "RopePatch":
    """Apply a scales file to a loaded transformers model, which then generates as usual.

    A file made for another model or another number of layers raises `InputError`. The result's
    `remove` takes the scales off again, as does leaving a `with` statement.
    """
    from posbias.models.scales_file import read_scales
    from posbias.rope.patch import patch_rope

    file = read_scales(Path(scales_file))
    file.check_model(model)
    return patch_rope(model, scales=file.scales)
