"""A recipe as the arguments of transformers' `Trainer`."""

from pathlib import Path

import torch
from transformers import TrainingArguments

from posbias.console import say
from posbias.training.ranks import check_ranks, rank_count
from posbias.training.recipe import Recipe

SCHEDULERS = {
    "constant": "constant_with_warmup",
    "linear": "linear",
    "cosine": "cosine_with_min_lr",
}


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
