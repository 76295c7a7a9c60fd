"""The files of a model, in its folder or in the Hub's cache, from which they are fetched."""

from contextlib import suppress
from pathlib import Path

import torch
from safetensors import SafetensorError, safe_open
from transformers.utils import cached_file

from posbias.errors import InputError
from posbias.files import read_json
from posbias.models.identity import TINY, WEIGHTS, hub_commit, weights_commit

COMPANIONS = (
    *("config.json", "generation_config.json", "chat_template.jinja", "chat_template.json"),
    *("tokenizer_config.json", "special_tokens_map.json", "added_tokens.json"),
    *("tokenizer.json", "tokenizer.model", "tekken.json", "vocab.json", "merges.txt"),
    *("vocab.txt", "spiece.model", "sentencepiece.bpe.model", "tiktoken.model"),
    *("preprocessor_config.json", "processor_config.json", "video_preprocessor_config.json"),
)


def companion_files(model: str, revision: str | None) -> dict[str, Path]:
    """What a folder needs beside the weights, by name."""
    commit = None if Path(model).is_dir() else hub_commit(model, revision)
    found = {name: path for name in COMPANIONS if (path := _find(model, commit, name))}
    # Its config may name code of its own, which is copied and never run.
    code = found["config.json"].parent.glob("*.py") if "config.json" in found else ()
    return found | {path.name: path for path in code}


def weight_files(model: str, revision: str | None, holding: str | None = None) -> list[Path]:
    """All of them, or only one that may hold a certain tensor."""
    commit = None if Path(model).is_dir() else weights_commit(model, revision)
    if single := _find(model, commit, WEIGHTS[0]):
        return [single]
    index = _find(model, commit, WEIGHTS[1])
    shard_of = read_json(index)["weight_map"] if index else {}
    names = sorted({shard for name, shard in shard_of.items() if holding in (None, name)})
    shards = {name: _find(model, commit, name) for name in names}
    if lacking := [name for name, path in shards.items() if not path]:
        raise InputError(f"{model}: {lacking[0]} is missing")
    return [path for path in shards.values() if path]


def stored_rows(model: str, revision: str | None, name: str, rows: slice) -> torch.Tensor | None:
    """Part of one weight, read straight from its file. None if the files have no such name."""
    if model.startswith(TINY):
        return None
    for shard in weight_files(model, revision, holding=name):
        with suppress(SafetensorError), safe_open(shard, "pt") as weights:
            return weights.get_slice(name)[rows]
    return None


def _find(model: str, commit: str | None, name: str) -> Path | None:
    try:
        found = cached_file(model, name, revision=commit)
    except OSError:
        return None
    return Path(found) if found else None
