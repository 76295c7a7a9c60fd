"""A trained model as a folder that differs from its start in the weights alone.

`save_pretrained` would write the config and the tokenizer in the dialect of the installed
transformers, which older releases misread, and would drop each tensor that the text model does
not load, such as a vision tower's.
"""

import shutil
from pathlib import Path
from typing import TYPE_CHECKING

from safetensors import safe_open
from safetensors.torch import save_file
from torch import Tensor
from transformers import PreTrainedModel
from transformers.core_model_loading import revert_weight_conversion

from posbias.files import read_json, write_json
from posbias.models.identity import TINY, WEIGHTS, base_of, hub_commit, is_adapter
from posbias.models.loading import load_tokenizer
from posbias.models.stored import companion_files, weight_files

if TYPE_CHECKING:
    from peft import PeftModel


def export_model(model: PreTrainedModel, start: str, revision: str | None, folder: Path) -> None:
    """`model` was loaded from `start`."""
    base = base_of(start, revision)
    if base[0].startswith(TINY):
        model.save_pretrained(folder)
        load_tokenizer(start).save_pretrained(folder)
        return
    folder.mkdir(parents=True, exist_ok=True)
    for name, path in (companion_files(*base) | companion_files(start, revision)).items():
        shutil.copyfile(path, folder / name)

    shards = weight_files(*base)
    trained = _under_stored_names(model, shards)
    if trained is None:  # a quantised start, whose layout cannot hold the new weights
        model.save_pretrained(folder)
        return
    _write_shards(shards, trained, folder)
    config = read_json(folder / "config.json")
    for part in (config, config.get("text_config") or {}):
        for name in {"dtype", "torch_dtype"} & set(part):
            part[name] = str(model.dtype).removeprefix("torch.")
    write_json(folder / "config.json", config)


def export_adapter(adapted: "PeftModel", start: str, revision: str | None, folder: Path) -> None:
    """A PEFT model's own weights, unless its start has no name of its own as a base."""
    if is_adapter(start):
        return
    config = adapted.active_peft_config
    config.base_model_name_or_path = str(Path(start).resolve()) if Path(start).is_dir() else start
    if not (Path(start).is_dir() or start.startswith(TINY)):
        config.revision = hub_commit(start, revision)
    adapted.save_pretrained(str(folder), save_embedding_layers=False)


def _under_stored_names(model: PreTrainedModel, shards: list[Path]) -> dict[str, Tensor] | None:
    """None unless every weight has a place in `shards`. Tied weights need only one."""
    stored: set[str] = set()
    for shard in shards:
        with safe_open(shard, "pt") as file:
            stored.update(file.keys())
    weights = revert_weight_conversion(model, model.state_dict())
    prefix = f"{model.base_model_prefix}."
    placed = {
        spelling: weight
        for name, weight in weights.items()
        for spelling in (name, prefix + name, name.removeprefix(prefix))
        if spelling in stored
    }
    whole = {w.data_ptr() for w in weights.values()} == {w.data_ptr() for w in placed.values()}
    return placed if whole and not hasattr(model.config, "quantization_config") else None


def _write_shards(shards: list[Path], trained: dict[str, Tensor], folder: Path) -> None:
    shard_of: dict[str, str] = {}
    size = 0
    for shard in shards:
        with safe_open(shard, "pt") as file:
            names = file.keys()
            # Copies, since safetensors refuses tensors that share memory.
            tensors = {n: trained[n].clone() if n in trained else file.get_tensor(n) for n in names}
        tensors = {name: tensor.contiguous() for name, tensor in tensors.items()}
        save_file(tensors, folder / shard.name, {"format": "pt"})
        shard_of |= dict.fromkeys(tensors, shard.name)
        size += sum(tensor.nbytes for tensor in tensors.values())
    if [shard.name for shard in shards] != [WEIGHTS[0]]:
        write_json(folder / WEIGHTS[1], {"metadata": {"total_size": size}, "weight_map": shard_of})
