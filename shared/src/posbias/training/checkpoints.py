"""Keeping one whole checkpoint. `Trainer` writes them in place, so a kill can leave half of one."""

import json
import shutil
import zipfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from math import isfinite
from pathlib import Path
from typing import Any

from safetensors import SafetensorError, safe_open
from transformers import TrainerCallback, TrainerControl, TrainerState, TrainingArguments

from posbias.console import say
from posbias.errors import InputError
from posbias.files import write_text
from posbias.training.ranks import is_first_rank, wait_for_all

WHOLE = "whole"  # written last. It lists the other files, or is empty
DIVERGED = 100  # times the first loss, or in nats a token; no training comes back from there


class AlreadyTrained(Exception):
    """Raised once the last checkpoint's weights and losses are loaded."""


def last_checkpoint(folder: Path) -> tuple[Path | None, int]:
    """And its step. One that was damaged later is passed over, and its steps are taken again."""
    whole = (mark.parent for mark in folder.glob(f"checkpoint-*/{WHOLE}"))
    steps = {path: int(path.name.removeprefix("checkpoint-")) for path in whole}
    for checkpoint in sorted(steps, key=steps.__getitem__, reverse=True):
        listed = (checkpoint / WHOLE).read_text(errors="replace").splitlines()
        files = [checkpoint / name for name in listed] or checkpoint.rglob("*")
        if not (damaged := next((file for file in files if not _is_readable(file)), None)):
            return checkpoint, steps[checkpoint]
        if is_first_rank():
            say(f"{damaged} is damaged or missing, so the training repeats its steps")
    return None, 0


def _is_readable(file: Path) -> bool:
    """Each of these formats shows at once whether its end is missing."""
    try:
        if file.suffix == ".safetensors":
            safe_open(file, "pt")
        elif file.suffix == ".json":
            json.loads(file.read_bytes())
        elif file.suffix in (".pt", ".pth", ".bin"):
            return zipfile.is_zipfile(file)
    except (OSError, ValueError, SafetensorError):
        return False
    return file.exists()


def check_loss(loss: float, most: float, when: str) -> None:
    if not loss <= most:
        size = f"{loss:.3g}" if isfinite(loss) else "not finite"
        raise InputError(
            f"the training diverged: the loss {when} is {size}; lower the learning rate"
        )


class Keeper(TrainerCallback):
    def __init__(self, count: Callable[[int], None]) -> None:
        self._count = count

    def on_train_begin(
        self, args: TrainingArguments, state: TrainerState, control: TrainerControl, **_: object
    ) -> None:
        if state.global_step >= args.max_steps:  # Trainer might take one more step
            raise AlreadyTrained

    def on_log(
        self, args: TrainingArguments, state: TrainerState, control: TrainerControl, **more: Any
    ) -> None:
        if "loss" not in more["logs"]:
            return
        first = next(entry["loss"] for entry in state.log_history if "loss" in entry)
        most = DIVERGED * max(1.0, first) if isfinite(first) else 0.0
        check_loss(more["logs"]["loss"], most, f"of step {state.global_step}")
        self._count(int(state.is_world_process_zero))

    def on_save(
        self, args: TrainingArguments, state: TrainerState, control: TrainerControl, **_: object
    ) -> None:
        wait_for_all()  # each rank writes a part
        if state.is_world_process_zero:
            newest = Path(str(args.output_dir), f"checkpoint-{state.global_step}")
            files = (path.relative_to(newest) for path in newest.rglob("*") if path.is_file())
            write_text(newest / WHOLE, "".join(f"{file}\n" for file in sorted(files)))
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
