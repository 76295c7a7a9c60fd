"""Keeping one whole checkpoint. `Trainer` writes them in place, so a kill can leave half of one."""

import shutil
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from math import isfinite
from pathlib import Path
from typing import Any

from safetensors import SafetensorError
from transformers import TrainerCallback

from posbias.errors import InputError
from posbias.files import write_text
from posbias.training.ranks import wait_for_all

WHOLE = "whole"


class AlreadyTrained(Exception):
    """Raised once the last checkpoint's weights and losses are loaded."""


def last_checkpoint(folder: Path) -> tuple[Path | None, int]:
    """And its step."""
    whole = (mark.parent for mark in folder.glob(f"checkpoint-*/{WHOLE}"))
    steps = {path: int(path.name.removeprefix("checkpoint-")) for path in whole}
    return max(steps.items(), key=lambda item: item[1], default=(None, 0))


class Keeper(TrainerCallback):
    def __init__(self, count: Callable[[int], None]) -> None:
        self._count = count

    def on_train_begin(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        if state.global_step >= args.max_steps:  # Trainer might take one more step
            raise AlreadyTrained

    def on_log(self, args: Any, state: Any, control: Any, **more: Any) -> None:
        if "loss" not in more["logs"]:
            return
        if not isfinite(more["logs"]["loss"]):
            raise InputError(
                f"the loss of step {state.global_step} is not finite; lower the learning rate"
            )
        self._count(int(state.is_world_process_zero))

    def on_save(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        wait_for_all()  # each rank writes a part
        if state.is_world_process_zero:
            newest = Path(args.output_dir, f"checkpoint-{state.global_step}")
            write_text(newest / WHOLE, "")
            for older in set(newest.parent.glob("checkpoint-*")) - {newest}:
                shutil.rmtree(older)


@contextmanager
def saving_to(folder: Path) -> Iterator[None]:
    """safetensors and torch report a failed write with exceptions of their own."""
    try:
        yield
    except (SafetensorError, RuntimeError) as error:
        cause = str(error).strip().partition("\n")[0]
        raise InputError(f"{folder}: cannot be written ({cause}); is the disk full?") from None
