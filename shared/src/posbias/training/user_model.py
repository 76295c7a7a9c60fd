"""What the `train` commands share: a recipe from options, and a model that is never lost."""

from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

import torch
from transformers import MODEL_FOR_CAUSAL_LM_MAPPING

from posbias.console import say
from posbias.errors import InputError
from posbias.files import set_aside
from posbias.models.loading import count_weights
from posbias.models.subject import Subject
from posbias.settings import Settings, given_fields, validate
from posbias.training import ranks
from posbias.training.fine_tuning import training_notes
from posbias.training.recipe import LORA_RATE, MODEL, Recipe

SMALL_MODEL = 1e9  # weights


def user_recipe(
    subject: Subject, options: Settings, papers: Recipe, if_small: Mapping[str, float]
) -> Recipe:
    """A command's options over the paper's recipe, whose rate would hardly move a small model."""
    config = subject.config
    if type(config) not in MODEL_FOR_CAUSAL_LM_MAPPING:
        raise InputError(
            f"{subject.source.model}: {config.model_type} is not a causal language model"
        )
    chosen = given_fields(Recipe, options)
    defaults = dict(papers) | {"micro_batch": None}
    if count_weights(config) < SMALL_MODEL:
        defaults.update(if_small)
    if "lora_rank" in chosen:
        defaults["learning_rate"] = LORA_RATE
    if "steps" in chosen:
        defaults["epochs"] = None
    return validate(Recipe, defaults | chosen)


def join_training(recipe: Recipe, device: torch.device) -> torch.device:
    """The last checks before the ranks meet. Gives this rank's own device."""
    ranks.check_ranks(recipe.zero, recipe.batch_size, recipe.micro_batch)
    return ranks.join_ranks(device, recipe.zero)


def train_once(
    out: Path, key: str, learn: Callable[[Path, Path], None], reports: Sequence[str]
) -> None:
    """Make `out/model` by `learn(work, target)`, unless its notes already hold `key`.

    Every rank calls this, and the ranks part after it. A model of other settings stays until the
    new one is whole, and is then set aside with its `reports`.
    """

    def is_made(model: Path) -> bool:
        return (training_notes(model) or {}).get("key") == key

    first = ranks.is_first_rank()
    target = out / MODEL
    fresh = out / "work" / f"{key}-model"
    if ranks.from_first(first and not is_made(target) and not is_made(fresh)):
        learn(out / "work" / key, fresh)
    ranks.leave_ranks()
    if first and not is_made(target):
        if earlier := set_aside(out, [MODEL, *reports]):
            say(f"The results of other settings were moved to {earlier}")
        fresh.rename(target)
