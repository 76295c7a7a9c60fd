"""What a model's name stands for right now, without loading it."""

import re
from contextlib import suppress
from functools import cache
from itertools import product
from pathlib import Path

from posbias.errors import InputError
from posbias.files import digest, file_sha256, read_json, write_text

TINY = "tiny:"  # tiny:llama and the like are built on the spot
MODEL_FILES = (".safetensors", ".json", ".jinja", ".model", ".txt")
WEIGHTS = ("model.safetensors", "model.safetensors.index.json")
ADAPTER_CONFIG, ADAPTER_WEIGHTS = "adapter_config.json", "adapter_model.safetensors"
CONVERTER = "SFconvertbot"  # the Hub's account that offers safetensors for older models
CONVERTED = "converted"  # in the Hub's cache, the ref converted/COMMIT names that offer's commit
OUR_FILES = ("probe.json", "result.json", "scales.json")  # results may lie beside the weights


def model_fingerprint(model: str, revision: str | None) -> str:
    """A hub model's commit, or a hash of a folder's weights, config, tokenizer and any base."""
    if model.startswith(TINY):
        return model
    if Path(model).is_dir():
        files = [p for p in Path(model).iterdir() if p.suffix in MODEL_FILES and p.is_file()]
        own = digest({path.name: file_sha256(path) for path in files if path.name not in OUR_FILES})
        base = base_of(model, revision)
        return own if base[0] == model else digest([own, model_fingerprint(*base)])
    return hub_commit(model, revision)


def is_adapter(model: str) -> bool:
    return Path(model, ADAPTER_CONFIG).is_file() and not any(
        Path(model, n).exists() for n in WEIGHTS
    )


def base_of(model: str, revision: str | None) -> tuple[str, str | None]:
    """The name and revision of a PEFT adapter's base. Any other model is its own base."""
    if not is_adapter(model):
        return model, revision
    if not Path(model, ADAPTER_WEIGHTS).is_file():
        raise InputError(f"{model}: holds no {ADAPTER_WEIGHTS}, and pickles are never loaded")
    config = read_json(file := Path(model, ADAPTER_CONFIG))
    base = config.get("base_model_name_or_path") if isinstance(config, dict) else None
    if not base or not isinstance(base, str) or is_adapter(base):
        raise InputError(f"{file}: base_model_name_or_path must name a whole model")
    revision = revision or config.get("revision")
    if not (base.startswith(TINY) or Path(base).is_dir()):
        try:
            hub_commit(base, revision)
        except InputError as error:
            raise InputError(f"{file} names the base {error}") from None
    return base, revision


def refuse_gguf(model: str) -> None:
    """A file, a folder of such files, or a repository that is named for them."""
    if (path := Path(model)).is_dir():
        is_gguf = any(path.glob("*.gguf")) and not any(path.glob("*.safetensors"))
    else:
        is_gguf = bool(re.search(r"[-._]gguf(:\w+)?$", model, re.IGNORECASE))
    if is_gguf:
        raise InputError(
            f"{model}: GGUF is not loaded here. Serve it, as with `llama-server -m FILE`, "
            "and measure it with `posbias probe --url http://127.0.0.1:8080/v1`"
        )


def hub_commit(model: str, revision: str | None) -> str:
    if revision and re.fullmatch("[0-9a-f]{40}", revision):
        return revision
    refuse_gguf(model)
    found = _ask_the_hub(model, revision)
    if type(found).__name__ == "GatedRepoError":
        raise InputError(f"{model}: is gated; accept its terms on the Hub, and set HF_TOKEN")
    if isinstance(found, Exception):
        raise _cannot_be_had(model, found)
    return found


@cache
def weights_commit(model: str, revision: str | None) -> str:
    """Where a hub model's safetensors are, which may be the Hub's own conversion of its commit."""
    import huggingface_hub as hub
    from httpx2 import HTTPError

    commit = hub_commit(model, revision)
    for cached, name in product((commit, f"{CONVERTED}/{commit}"), WEIGHTS):
        if isinstance(file := hub.try_to_load_from_cache(model, name, revision=cached), str):
            return Path(file).parent.name
    if hub.is_offline_mode():
        raise InputError(
            f"{model}: its safetensors are not in the Hugging Face cache, and HF_HUB_OFFLINE is "
            "set. Run `position-bias plan --download` on a machine with a network"
        )
    try:
        if any(hub.file_exists(model, name, revision=commit) for name in WEIGHTS):
            return commit
        for offer in hub.get_repo_discussions(model, author=CONVERTER):
            if offer.author == CONVERTER and offer.git_reference:
                converted, parent, *_ = hub.list_repo_commits(model, revision=offer.git_reference)
                if parent.commit_id == commit:
                    _remember_conversion(model, commit, converted.commit_id)
                    return converted.commit_id
    except (OSError, ValueError, HTTPError) as error:
        raise InputError(
            f"{model}: its weights cannot be had as safetensors ({type(error).__name__}). "
            "Check your access and the network"
        ) from None
    raise InputError(f"{model}: has no safetensors; convert its weights, and give that folder")


def _remember_conversion(model: str, commit: str, converted: str) -> None:
    """Only the Hub knows which commit converts which, and a cluster's nodes may not reach it."""
    from huggingface_hub import hf_hub_download

    with suppress(OSError):  # a shared cache may be read-only
        config = Path(hf_hub_download(model, "config.json", revision=converted))
        repository = config.parents[2]  # REPOSITORY/snapshots/COMMIT/config.json
        write_text(repository / "refs" / CONVERTED / commit, converted)


def check_reachable(model: str) -> None:
    """One try, for a model that a command can do without. A download retries for half a minute."""
    import huggingface_hub as hub
    from httpx2 import HTTPError

    try:
        if not (Path(model).is_dir() or hub.try_to_load_from_cache(model, "config.json")):
            hub.get_hf_file_metadata(hub.hf_hub_url(model, "config.json"))
    except (OSError, ValueError, HTTPError) as error:
        raise _cannot_be_had(model, error) from None


def _cannot_be_had(model: str, error: Exception) -> InputError:
    return InputError(
        f"{model}: neither a folder nor a model that can be had from the Hugging Face Hub "
        f"({type(error).__name__}). Check the name, your access and the network"
    )


def check_weights(model: str, revision: str | None) -> None:
    """Without fetching them."""
    refuse_gguf(model)
    model, revision = base_of(model, revision)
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
