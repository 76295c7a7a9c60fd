"""A `Trainer` that shows our progress, and resumes from its last whole checkpoint."""

import shutil
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from torch import nn
from transformers import PrinterCallback, Trainer, TrainerCallback, TrainingArguments

from posbias.console import progress
from posbias.files import write_text
from posbias.training.examples import Example, collate
from posbias.training.recipe import Recipe

WHOLE = "whole"  # Trainer writes a checkpoint in place, so a kill can leave half of one


def train(
    student: nn.Module, examples: Sequence[Example], recipe: Recipe, folder: Path, *, seed: int
) -> list[float]:
    """Train in place, and give each step's loss.

    `student` takes a batch and `num_items_in_batch`, the labelled tokens of the whole step, and
    divides its summed loss by that. Checkpoints hold its `state_dict`.
    """
    device = next(student.parameters()).device
    arguments = TrainingArguments(
        output_dir=str(folder),
        max_steps=recipe.steps,
        per_device_train_batch_size=recipe.micro_batch,
        gradient_accumulation_steps=recipe.batch_size // recipe.micro_batch,
        learning_rate=recipe.learning_rate,
        lr_scheduler_type="constant",
        save_steps=recipe.steps_per_checkpoint,
        logging_steps=1,
        seed=seed,
        use_cpu=device.type == "cpu",
        dataloader_pin_memory=device.type == "cuda",
        remove_unused_columns=False,
        disable_tqdm=True,
        report_to="none",
    )
    if device.type == "cuda":
        arguments._n_gpu = 1  # or it would wrap the student in DataParallel over all cards
    last = max(folder.glob(f"checkpoint-*/{WHOLE}"), key=_step, default=None)
    with progress("training steps", recipe.steps, _step(last) if last else 0) as count:
        trainer = Trainer(student, arguments, collate, examples, callbacks=[_Keeper(count)])
        trainer.remove_callback(PrinterCallback)
        with suppress(_AlreadyTrained):
            trainer.train(resume_from_checkpoint=str(last.parent) if last else None)
    return [entry["loss"] for entry in trainer.state.log_history if "loss" in entry]


def _step(mark: Path) -> int:
    return int(mark.parent.name.removeprefix("checkpoint-"))


class _AlreadyTrained(Exception):
    """Raised once the last checkpoint's weights and losses are loaded."""


class _Keeper(TrainerCallback):
    def __init__(self, count: Callable[[int], None]) -> None:
        self._count = count

    def on_train_begin(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        if state.global_step >= args.max_steps:  # Trainer would finish the epoch's next step
            raise _AlreadyTrained

    def on_step_end(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        self._count(1)

    def on_save(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        if state.is_world_process_zero:
            newest = Path(args.output_dir, f"checkpoint-{state.global_step}")
            write_text(newest / WHOLE, "")
            for older in set(newest.parent.glob("checkpoint-*")) - {newest}:
                shutil.rmtree(older)
