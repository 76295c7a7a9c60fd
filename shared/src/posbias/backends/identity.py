"""What a model's name stands for right now, without loading it."""

import re
from functools import cache
from pathlib import Path

from posbias.errors import InputError
from posbias.files import digest, file_sha256

TINY = "tiny:"  # tiny:llama and the like are built on the spot
MODEL_FILES = (".safetensors", ".json", ".jinja", ".model", ".txt")
OUR_FILES = ("probe.json", "result.json", "scales.json")  # results may lie beside the weights


def model_fingerprint(model: str, revision: str | None) -> str:
    """A hub model's commit, or a hash of a folder's weights, config and tokenizer."""
    if model.startswith(TINY):
        return model
    if Path(model).is_dir():
        files = [p for p in Path(model).iterdir() if p.suffix in MODEL_FILES and p.is_file()]
        return digest(
            {path.name: file_sha256(path) for path in files if path.name not in OUR_FILES}
        )
    return hub_commit(model, revision)


def hub_commit(model: str, revision: str | None) -> str:
    if revision and re.fullmatch("[0-9a-f]{40}", revision):
        return revision
    found = _ask_the_hub(model, revision)
    if isinstance(found, Exception):
        raise InputError(
            f"{model}: neither a folder nor a model that can be had from the Hugging Face Hub "
            f"({type(found).__name__}). Check the name, your access and the network"
        )
    return found


@cache
def _ask_the_hub(model: str, revision: str | None) -> str | Exception:
    """A failure is remembered too: a scale asks once for every run, and each try can take long."""
    from huggingface_hub import hf_hub_download

    try:
        # The cache keeps each file in a folder named by its commit, and answers offline too.
        return Path(hf_hub_download(model, "config.json", revision=revision)).parent.name
    except (OSError, ValueError) as error:
        return error
