"""From a model's name to an ordinary Hugging Face folder with its trained weights."""

import gc
import shutil
from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

import torch
from torch import Tensor
from transformers import logging, set_seed
from transformers.integrations.deepspeed import unset_hf_deepspeed_config

from posbias.console import say
from posbias.files import read_stored, write_json
from posbias.models.cpu import computing_dtype
from posbias.models.interface import Source
from posbias.models.loading import count_weights, load_config, load_model
from posbias.training.attention import set_attention_dropout, use_flash_if_possible
from posbias.training.checkpoints import saving_to
from posbias.training.export import export_adapter, export_model
from posbias.training.memory import fitting_sizes
from posbias.training.objective import Example, Objective
from posbias.training.ranks import from_first, is_first_rank, rank_count, wait_for_all
from posbias.training.recipe import Notes, Recipe
from posbias.training.trainer import StepTrainer, training_arguments

FORMAT = 1
NOTES = "training.json"
ADAPTER = "adapter"  # of a LoRA training, beside the merged weights


def training_notes(target: Path) -> Notes | None:
    """Of a finished training: `losses`, and what was handed to `fine_tune`."""
    return read_stored(target / NOTES, FORMAT) if (target / NOTES).exists() else None


def fine_tune(
    source: Source,
    objective: Objective[Any],
    examples: Sequence[Example],
    recipe: Recipe,
    *,
    work: Path,
    target: Path,
    device: torch.device,
    seed: int,
    notes: Notes,
) -> None:
    """Every rank calls this. `target` appears whole or not at all.

    `work` holds checkpoints until then, and must belong to these very settings and examples.
    """
    recipe = _offloaded_if_needed(recipe, source, device)
    *larger, last = _pass_sizes(recipe, source, examples, device, work)
    train = partial(_fine_tune, source, objective, examples, work, target, device, seed, notes)
    for size in larger:
        with suppress(torch.OutOfMemoryError):
            return train(recipe.changed(micro_batch=size))
        say(f"{size} examples a pass do not fit, so the training starts again with fewer")
        gc.collect()
        torch.cuda.empty_cache()
    return train(recipe.changed(micro_batch=last))


def _pass_sizes(
    recipe: Recipe, source: Source, examples: Sequence[Example], device: torch.device, work: Path
) -> list[int]:
    """To try in turn. Several ranks get one try, since all would wait for one that failed."""
    if recipe.micro_batch:
        return [recipe.micro_batch]
    config = load_config(source.model, source.revision)
    sizes = fitting_sizes(recipe, config, source.dtype, examples, _gpu_memory(device))
    begun = from_first([size for size in sizes if any(_checkpoints(work, size).glob("*"))])
    sizes = [size for size in sizes if size <= min(begun, default=size)]
    if is_first_rank():
        say(f"Examples in one forward pass: {sizes[0]}")
    return sizes[:1] if recipe.zero or rank_count() > 1 else sizes


def _checkpoints(work: Path, micro_batch: int | None) -> Path:
    """A checkpoint cannot be resumed under another split of the batch."""
    return work / f"{rank_count()}-ranks-{micro_batch}-a-pass"


def _gpu_memory(device: torch.device) -> int:
    """In bytes. The first rank's counts, so that all ranks choose alike."""
    on_gpu = device.type == "cuda"
    return from_first(torch.cuda.get_device_properties(device).total_memory) if on_gpu else 0


def _fine_tune(
    source: Source,
    objective: Objective[Any],
    examples: Sequence[Example],
    work: Path,
    target: Path,
    device: torch.device,
    seed: int,
    notes: Notes,
    recipe: Recipe,
) -> None:
    folder = _checkpoints(work, recipe.micro_batch)
    config = load_config(source.model, source.revision)
    computed = computing_dtype(source.dtype, device, lambda: count_weights(config))
    arguments = training_arguments(recipe, len(examples), folder, device, seed=seed, dtype=computed)
    # Small updates vanish in 16 bits. DeepSpeed keeps a float32 copy itself, as LoRA's weights are.
    dtype = computed if recipe.zero or recipe.lora_rank else "float32"
    set_seed(seed)
    model = load_model(source.model, source.revision, None, dtype)
    use_flash_if_possible(model, device, source.dtype, dropout=bool(objective.attention_dropout))
    if objective.attention_dropout:
        set_attention_dropout(model, objective.attention_dropout)
    head = model.get_output_embeddings()
    attention = model.config._attn_implementation
    decoder = model.get_decoder()
    multimodal = model.config.get_text_config() is not model.config
    model = _adapted(model, recipe)
    if multimodal:  # its towers get no gradient, for which the other ranks would wait
        for weight in set(model.parameters()) - {*decoder.parameters(), *head.parameters()}:
            weight.requires_grad_(False)
    trainer = StepTrainer(model, head, objective, examples, arguments)
    losses = trainer.run()

    whole = trainer.accelerator.get_state_dict(trainer.model_wrapped) if recipe.zero == 3 else None
    weights = {n: w.cpu() for n, w in (whole or model.state_dict()).items() if is_first_rank()}
    trainer.accelerator.free_memory()
    del trainer, model, decoder, head
    unset_hf_deepspeed_config()  # or the next model would be split too
    gc.collect()
    torch.cuda.empty_cache()

    if is_first_rank():
        notes = {"format": FORMAT, **notes, "attention": attention, "losses": losses}
        _export(source, recipe, weights, target, notes)
        shutil.rmtree(work)
    wait_for_all()


def _offloaded_if_needed(recipe: Recipe, source: Source, device: torch.device) -> Recipe:
    if device.type != "cuda" or not recipe.zero or recipe.offload or recipe.lora_rank:
        return recipe
    state = 16 * count_weights(load_config(source.model, source.revision))  # bytes, with Adam's
    if state / rank_count() < 0.85 * _gpu_memory(device):
        return recipe
    if is_first_rank():
        say("The training does not fit these GPUs, so ZeRO offloads to host memory")
    return recipe.changed(offload=True)


def _adapted(model: Any, recipe: Recipe) -> Any:
    if not recipe.lora_rank:
        return model
    from peft import LoraConfig, get_peft_model

    rank = recipe.lora_rank
    config = LoraConfig(r=rank, lora_alpha=2 * rank, target_modules="all-linear")
    return get_peft_model(model, config)


def _export(
    source: Source, recipe: Recipe, weights: dict[str, Tensor], target: Path, notes: Notes
) -> None:
    model = _adapted(load_model(source.model, source.revision, None, source.dtype), recipe)
    model.load_state_dict(weights)
    logging.disable_progress_bar()
    unfinished = target.with_name(f".{target.name}.partial")
    shutil.rmtree(unfinished, ignore_errors=True)
    with saving_to(target):
        if recipe.lora_rank:
            export_adapter(model, source.model, source.revision, unfinished / ADAPTER)
            model = model.merge_and_unload()
        export_model(model, source.model, source.revision, unfinished)
    write_json(unfinished / NOTES, notes)
    unfinished.rename(target)
