"""A `Trainer` whose steps do not depend on how a batch is split, and which resumes after a kill."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, distributed, nn
from torch.utils.data import SequentialSampler
from transformers import PrinterCallback, Trainer, TrainingArguments

from posbias.console import progress, say
from posbias.models.cpu import computing_on
from posbias.training.checkpoints import (
    DIVERGED,
    AlreadyTrained,
    Keeper,
    check_loss,
    last_checkpoint,
    saving_to,
)
from posbias.training.forward import response_logits
from posbias.training.objective import Example, Objective
from posbias.training.ranks import check_ranks, rank_count
from posbias.training.recipe import Recipe

SCHEDULERS = {
    "constant": "constant_with_warmup",
    "linear": "linear",
    "cosine": "cosine_with_min_lr",
}

Pass = dict[str, Tensor]  # under "places", those of one forward pass's examples


class StepTrainer(Trainer):
    """Its data set is just the places in one long order of examples, fixed by the seed."""

    def __init__(
        self,
        student: nn.Module,
        head: nn.Module,
        objective: Objective[Any],
        examples: Sequence[Example],
        arguments: TrainingArguments,
    ) -> None:
        passes = arguments.gradient_accumulation_steps * arguments.world_size
        self._size = arguments.per_device_train_batch_size * passes
        places = arguments.max_steps * self._size
        random = np.random.default_rng(arguments.seed)
        epochs = (random.permutation(len(examples)) for _ in range(0, places, len(examples)))
        self._order = [examples[n] for epoch in epochs for n in epoch][:places]
        self._head = head
        self._objective = objective
        self._packed_for = getattr(student, "config", None) if objective.packs else None
        self._weights: Tensor | None = None
        self._drawn: list[Example] = []  # the whole step's, on every rank
        super().__init__(student, arguments, _collate, range(places))
        self.remove_callback(PrinterCallback)
        self.loss_is_scaled_for_ga = True

    def run(self) -> list[float]:
        """Train in place, from the last whole checkpoint, and give each step's loss."""
        last, step = last_checkpoint(Path(str(self.args.output_dir)))
        with (
            progress("training steps", self.args.max_steps, step) as count,
            computing_on(self.args.device),
            suppress(AlreadyTrained),
        ):
            self.add_callback(Keeper(count))
            self.train(resume_from_checkpoint=str(last) if last else None)
        self._check_last_update()
        return [entry["loss"] for entry in self.state.log_history if "loss" in entry]

    @torch.no_grad()
    def _check_last_update(self) -> None:
        """No step's loss has shown what it did."""
        example = self._order[-1]
        forward = partial(response_logits, self.model_wrapped, self._head)
        nats = Objective[Example]().losses(forward, [example]).item()
        check_loss(nats / max(1, example.targets), DIVERGED, "after the last step")

    def _save_checkpoint(self, *arguments: Any, **options: Any) -> None:
        with saving_to(Path(str(self.args.output_dir))):
            super()._save_checkpoint(*arguments, **options)

    def _get_train_sampler(self, train_dataset: object = None) -> SequentialSampler:
        return SequentialSampler(self._order)

    def get_batch_samples(
        self, epoch_iterator: Iterator[Pass], num_batches: int, device: torch.device
    ) -> tuple[list[Pass], None]:
        passes = list(islice(epoch_iterator, num_batches))
        self._weights = None
        step = int(passes[0]["places"][0]) // self._size
        random = np.random.default_rng([self.args.seed, step])
        examples = self._order[step * self._size : (step + 1) * self._size]
        self._drawn = [self._objective.draw(example, random) for example in examples]
        if not self._objective.weights_need_losses:
            self._weights = self._weigh(passes, None)
        elif len(passes) > 1:
            with torch.no_grad():
                losses = [self._losses(self.model_wrapped, batch) for batch in passes]
            self._weights = self._weigh(passes, torch.cat(losses))
        return passes, None

    def compute_loss(self, model: nn.Module, inputs: Pass, *_: object, **__: object) -> Tensor:
        losses = self._losses(model, inputs)
        weights = self._weigh([inputs], losses.detach()) if self._weights is None else self._weights
        # Ranks average their gradients, and the weights are made for a sum.
        return (weights[inputs["places"] % self._size] * losses).sum() * self.args.world_size

    def _losses(self, model: nn.Module, batch: Pass) -> Tensor:
        examples = [self._drawn[place % self._size] for place in batch["places"].tolist()]
        forward = partial(response_logits, model, self._head, packed_for=self._packed_for)
        return self._objective.losses(forward, examples)

    def _weigh(self, passes: list[Pass], own_losses: Tensor | None) -> Tensor:
        places = torch.cat([batch["places"] for batch in passes]).to(self.args.device)
        losses = torch.zeros(self._size, device=self.args.device)
        if own_losses is not None:
            losses[places % self._size] = own_losses
            if self.args.world_size > 1:
                distributed.all_reduce(losses)
        return self._objective.weights(self._drawn, losses)


def _collate(places: list[int]) -> Pass:
    return {"places": torch.tensor(places)}


def training_arguments(
    recipe: Recipe, examples: int, folder: Path, device: torch.device, *, seed: int, dtype: str
) -> TrainingArguments:
    """Under ZeRO-3, a model that is loaded after this call is split as it loads."""
    check_ranks(recipe.zero, recipe.batch_size, recipe.micro_batch)
    each = recipe.micro_batch or 1
    cosine = recipe.schedule == "cosine"
    on_cpu = device.type == "cpu"
    arguments = TrainingArguments(
        output_dir=str(folder),
        max_steps=recipe.total_steps(examples),
        per_device_train_batch_size=each,
        gradient_accumulation_steps=recipe.batch_size // each // rank_count(),
        learning_rate=recipe.learning_rate,
        lr_scheduler_type=SCHEDULERS[recipe.schedule],
        lr_scheduler_kwargs={"min_lr_rate": 0.1} if cosine else {},
        warmup_steps=recipe.warm_up,
        adam_beta2=recipe.beta2,
        weight_decay=recipe.weight_decay,
        bf16=dtype == "bfloat16",
        fp16=dtype == "float16",
        activation_checkpointing=recipe.activation_checkpointing,
        deepspeed=_zero(recipe.zero, recipe.offload) if recipe.zero else None,
        save_steps=recipe.steps_per_checkpoint,
        logging_steps=1,
        logging_nan_inf_filter=False,
        seed=seed,
        use_cpu=on_cpu,
        ddp_backend="gloo" if on_cpu and rank_count() > 1 else None,
        ddp_find_unused_parameters=False,
        dataloader_pin_memory=False,
        remove_unused_columns=False,
        disable_tqdm=True,
        report_to="none",
    )
    if device.index and rank_count() == 1:
        say("Training takes the first visible GPU; choose it with CUDA_VISIBLE_DEVICES")
    if device.type == "cuda":
        arguments._n_gpu = 1  # or a single process would use DataParallel over all GPUs
    return arguments


def _zero(stage: int, offload: bool) -> dict[str, object]:
    """ "auto" takes the value from the arguments."""
    sizes = "train_batch_size", "train_micro_batch_size_per_gpu", "gradient_accumulation_steps"
    on_host = ("offload_optimizer", "offload_param")[: stage - 1] if offload else ()
    return {
        **dict.fromkeys((*sizes, "gradient_clipping"), "auto"),
        "bf16": {"enabled": "auto"},
        "fp16": {"enabled": "auto"},
        # DeepSpeed's own Adam for the host would have to be compiled, against a CUDA toolkit.
        "zero_force_ds_cpu_optimizer": False,
        "zero_optimization": {
            **{part: {"device": "cpu"} for part in on_host},
            "stage": stage,
            "reduce_bucket_size": "auto",
            "stage3_gather_16bit_weights_on_model_save": stage == 3,
        },
    }
