"""A trained model keeps all that its start had."""

import json
from pathlib import Path

import pytest
import torch
import transformers
from safetensors.torch import load_file, save_file

from posbias.errors import InputError
from posbias.models.interface import Source
from posbias.models.loading import load_model
from posbias.models.tiny import tiny_config, tiny_model, tiny_tokenizer
from posbias.training.fine_tuning import fine_tune, training_notes
from posbias.training.objective import Example, Objective
from posbias.training.recipe import Recipe

EXAMPLE = Example([0, 5, 6, 7], [8, 9, 10])


def train(start, **changes):
    recipe = Recipe(**{"steps": 1, "batch_size": 1, "learning_rate": 1e-3, **changes})
    target = start.with_name(f"trained-{recipe.steps}")
    places = {"work": start.with_name("work"), "target": target, "device": torch.device("cpu")}
    fine_tune(Source(model=str(start)), Objective(), [EXAMPLE], recipe, **places, seed=0, notes={})
    return target


def save(model, folder, **options):
    model.save_pretrained(folder, **options)
    tiny_tokenizer().save_pretrained(folder)
    return folder


def tensors(folder):
    return {n: t for file in folder.glob("*.safetensors") for n, t in load_file(file).items()}


def loss(folder):
    ids = torch.tensor([EXAMPLE.prompt + EXAMPLE.response])
    logits = load_model(str(folder), None, None, "float32")(ids).logits[0, 3:-1]
    return torch.nn.functional.cross_entropy(logits, ids[0, 4:]).item()


def test_the_config_and_the_tokenizer_stay_as_an_older_transformers_wrote_them(tmp_path):
    start = save(tiny_model("llama", dtype="bfloat16"), tmp_path / "start")
    config = json.loads((start / "config.json").read_text())
    del config["rope_parameters"], config["dtype"]
    config |= {"rope_theta": 5e5, "rope_scaling": {"type": "linear", "factor": 2.0}}
    (start / "config.json").write_text(json.dumps(config | {"torch_dtype": "bfloat16"}))
    own = {"tokenizer_class": "GPT2TokenizerFast", "bos_token": "<s>", "eos_token": "</s>"}
    (start / "tokenizer_config.json").write_text(json.dumps(own))

    trained = train(start)
    assert json.loads((trained / "config.json").read_text()) == config | {"torch_dtype": "float32"}
    for name in ("tokenizer_config.json", "tokenizer.json", "chat_template.jinja"):
        assert (trained / name).read_bytes() == (start / name).read_bytes()


def qwen_with_a_tower(folder):
    kinds = ["linear_attention", "full_attention", "linear_attention"]
    heads = {"linear_num_value_heads": 2, "linear_num_key_heads": 2}
    text = tiny_config("qwen3_5_text", layer_types=kinds, **heads)
    tower = {"depth": 1, "hidden_size": 16, "intermediate_size": 16, "num_heads": 2}
    config = transformers.Qwen3_5Config(text_config=text, vision_config=tower)
    save(transformers.AutoModelForImageTextToText.from_config(config), folder)
    save_file(tensors(folder) | {"mtp.fc.weight": torch.ones(2)}, folder / "model.safetensors")


def gemma_with_a_tower(folder):
    tower = {"num_hidden_layers": 1, "hidden_size": 16, "num_attention_heads": 2}
    config = transformers.Gemma3Config(text_config=tiny_config("gemma3_text"), vision_config=tower)
    save(transformers.AutoModelForCausalLM.from_config(config), folder)


def without_the_prefix(folder):
    model = tiny_model("llama", tie_word_embeddings=True)
    save(model.model, folder)


STARTS = {
    "a tower": qwen_with_a_tower,
    "a tower that is loaded": gemma_with_a_tower,
    "experts in shards": lambda to: save(tiny_model("mixtral"), to, max_shard_size="500KB"),
    "tied, and no prefix": without_the_prefix,
}


@pytest.mark.parametrize(("kind", "rank"), [*((kind, None) for kind in STARTS), ("a tower", 2)])
def test_every_tensor_is_kept_under_its_name(tmp_path, kind, rank):
    STARTS[kind](start := tmp_path / "start")
    trained = train(start, lora_rank=rank)
    before, after = tensors(start), tensors(trained)
    assert before.keys() == after.keys()
    assert all(before[n].equal(after[n]) for n in before if "vis" in n or "mtp" in n)
    added = {"training.json", "adapter"} if rank else {"training.json"}
    assert {p.name for p in trained.iterdir()} == {p.name for p in start.iterdir()} | added
    # The loss of a second step is that of the model after the first.
    losses = training_notes(train(start, lora_rank=rank, steps=2))["losses"]
    assert loss(start) > loss(trained) == pytest.approx(losses[1], abs=1e-3)
    if rank:
        assert loss(trained / "adapter") == pytest.approx(losses[1], abs=1e-3)


def test_a_training_goes_on_from_an_adapter(tmp_path):
    first = train(save(tiny_model("llama"), tmp_path / "start"), lora_rank=2)
    second = train(first / "adapter", lora_rank=2, steps=2)
    assert training_notes(second)["losses"][0] == pytest.approx(loss(first), abs=1e-3)
    assert loss(second) < loss(first)


@pytest.mark.parametrize("steps", [1, 5])
def test_a_training_that_diverges_leaves_no_model(tmp_path, steps):
    start = save(tiny_model("llama"), tmp_path / "start")
    with pytest.raises(InputError, match=r"diverged.*lower the learning rate"):
        train(start, learning_rate=100, steps=steps)
    assert not list(tmp_path.glob("trained*"))


@pytest.mark.parametrize("name", ["model.safetensors", "config.json"])
def test_a_truncated_start_is_named(tmp_path, name):
    start = save(tiny_model("llama"), tmp_path / "start")
    Path(start, name).write_bytes(Path(start, name).read_bytes()[:-100])
    with pytest.raises(InputError, match="start: cannot be loaded"):
        train(start)
