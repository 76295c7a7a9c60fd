"""What a model's name stands for right now, without loading it."""

import re
from functools import cache
from pathlib import Path

from posbias.errors import InputError
from posbias.files import digest, file_sha256

TINY = "tiny:"  # tiny:llama and the like are built on the spot
MODEL_FILES = (".safetensors", ".json", ".jinja", ".model", ".txt")
WEIGHTS = ("model.safetensors", "model.safetensors.index.json")
CONVERTER = "SFconvertbot"  # the Hub's account that offers safetensors for older models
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
    if type(found).__name__ == "GatedRepoError":
        raise InputError(f"{model}: is gated; accept its terms on the Hub, and set HF_TOKEN")
    if isinstance(found, Exception):
        raise InputError(
            f"{model}: neither a folder nor a model that can be had from the Hugging Face Hub "
            f"({type(found).__name__}). Check the name, your access and the network"
        )
    return found


@cache
def weights_commit(model: str, revision: str | None) -> str:
    """Where a hub model's safetensors are, which may be the Hub's own conversion of its commit."""
    import huggingface_hub as hub
    from httpx2 import HTTPError

    commit = hub_commit(model, revision)
    if any(isinstance(hub.try_to_load_from_cache(model, n, revision=commit), str) for n in WEIGHTS):
        return commit
    try:
        if any(hub.file_exists(model, name, revision=commit) for name in WEIGHTS):
            return commit
        for offer in hub.get_repo_discussions(model, author=CONVERTER):
            if offer.author == CONVERTER and offer.git_reference:
                converted, parent, *_ = hub.list_repo_commits(model, revision=offer.git_reference)
                if parent.commit_id == commit:
                    return converted.commit_id
    except (OSError, ValueError, HTTPError) as error:
        raise InputError(
            f"{model}: its weights cannot be had as safetensors ({type(error).__name__}). "
            "Check your access and the network"
        ) from None
    raise InputError(f"{model}: has no safetensors; convert its weights, and give that folder")


def check_weights(model: str, revision: str | None) -> None:
    """Without fetching them."""
    if Path(model).is_dir():
        if not any(Path(model, name).is_file() for name in WEIGHTS):
            raise InputError(f"{model}: holds no {WEIGHTS[0]}")
    elif not model.startswith(TINY):
        weights_commit(model, revision)


@cache
def _ask_the_hub(model: str, revision: str | None) -> str | Exception:
    """A failure is remembered too: a scale asks once for every run, and each try can take long."""
    from httpx2 import HTTPError
    from huggingface_hub import hf_hub_download

    try:
        # The cache keeps each file in a folder named by its commit, and answers offline too.
        return Path(hf_hub_download(model, "config.json", revision=revision)).parent.name
    except (OSError, ValueError, HTTPError) as error:
        return error
