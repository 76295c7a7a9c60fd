"""Choosing how many examples go into one pass of a training."""

import pytest
import torch

from posbias.models.interface import Source
from posbias.models.tiny import tiny_config, tiny_model, tiny_tokenizer
from posbias.training import fine_tuning
from posbias.training.memory import activation_bytes, fitting_sizes
from posbias.training.objective import Example, Objective
from posbias.training.recipe import Recipe
from posbias.training.trainer import StepTrainer

RECIPE = Recipe(steps=2, batch_size=8, learning_rate=1e-3, micro_batch=None)
EXAMPLES = [Example([2 + n] * 40, [3 + n] * 4) for n in range(8)]


@pytest.mark.parametrize("family", ["llama", "qwen3"])
def test_the_estimate_covers_what_autograd_keeps(family):
    model, kept = tiny_model(family).train(), {}
    weights = {weight.data_ptr() for weight in model.parameters()}

    def keep(tensor):
        if (storage := tensor.untyped_storage()).data_ptr() not in weights:
            kept[storage.data_ptr()] = storage.nbytes()
        return tensor

    with torch.autograd.graph.saved_tensors_hooks(keep, lambda tensor: tensor):
        states = model.model(torch.ones(2, 100, dtype=torch.long), use_cache=False)
    estimate = states[0].shape[:2].numel() * activation_bytes(model.config, 4, checkpointing=False)
    assert sum(kept.values()) <= estimate <= 2 * sum(kept.values())


def test_more_memory_gives_larger_passes_that_divide_the_batch():
    def sizes(memory):
        return fitting_sizes(RECIPE, tiny_config("llama"), "float32", EXAMPLES, memory)

    assert (sizes(1), sizes(8e6), sizes(1e9)) == ([1], [4, 2, 1], [8, 4, 2, 1])


def test_a_pass_that_does_not_fit_is_made_smaller_and_the_losses_stay(tmp_path, monkeypatch):
    def losses(name):
        places = {"work": tmp_path / name / "work", "target": tmp_path / name / "model"}
        fine_tuning.fine_tune(
            *(Source(model=str(tmp_path / "base"), dtype="float32"), Objective(), EXAMPLES, RECIPE),
            **places | {"device": torch.device("cpu"), "seed": 0, "notes": {}},
        )
        return fine_tuning.training_notes(places["target"])["losses"]

    def train_if_it_fits(trainer, *arguments, **named):
        tried.append(trainer.args.per_device_train_batch_size)
        if tried[-1] > 2:
            raise torch.OutOfMemoryError
        return train(trainer, *arguments, **named)

    tiny_model("llama").save_pretrained(tmp_path / "base")
    tiny_tokenizer().save_pretrained(tmp_path / "base")
    one_by_one, train, tried = losses("cpu"), StepTrainer.train, []
    monkeypatch.setattr(fine_tuning, "_gpu_memory", lambda device: 10**9)
    monkeypatch.setattr(StepTrainer, "train", train_if_it_fits)
    assert losses("gpu") == pytest.approx(one_by_one, abs=1e-5) and tried == [8, 4, 2]
