"""A scales file: `{"format": 1, "scales": [one number a layer]}`. Other keys are left alone."""

import hashlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from difflib import get_close_matches
from pathlib import Path

from torch import Tensor
from transformers import PreTrainedConfig, PreTrainedModel

from posbias.errors import InputError
from posbias.files import check_format, digest, read_json, write_json
from posbias.models.interface import Source
from posbias.models.loading import load_config, load_model
from posbias.models.stored import stored_rows

FORMAT = 1
SIGNED_TOKENS = 256


@dataclass(frozen=True)
class ScalesFile:
    path: Path
    scales: tuple[float, ...]
    made_for: dict[str, str] | None  # a model's name and signature; None: any model

    def check_layers(self, config: PreTrainedConfig) -> None:
        if len(self.scales) != (layers := config.get_text_config().num_hidden_layers):
            raise InputError(
                f"{self.path}: {len(self.scales)} scales do not fit a model of {layers} layers"
            )

    def check_model(self, model: PreTrainedModel) -> None:
        self.check_layers(model.config)
        self._check_signature(lambda: model_signature(model))

    def check_stored(self, model: str, revision: str | None) -> None:
        """The same, without loading the model."""
        self.check_layers(load_config(model, revision))
        self._check_signature(lambda: stored_signature(model, revision))

    def _check_signature(self, signature: Callable[[], str]) -> None:
        if self.made_for and self.made_for["signature"] != signature():
            raise InputError(
                f"{self.path}: made for another model, {self.made_for['name']}. "
                "To try it here all the same, remove its key 'made_for'"
            )


def read_scales(path: Path) -> ScalesFile:
    content = read_json(path)
    if not isinstance(content, dict):
        raise InputError(f"{path}: expected an object with the key 'scales'")
    check_format(path, content.get("format", 1), FORMAT)
    if "scales" not in content:
        near = get_close_matches("scales", content, n=1)
        raise InputError(f"{path}: 'scales' is missing" + (f"; is it {near[0]!r}?" if near else ""))
    scales = content["scales"]
    if not isinstance(scales, list) or not scales:
        raise InputError(f"{path}: 'scales' must be a list with one number a layer")
    for layer, scale in enumerate(scales, 1):
        if type(scale) not in (int, float) or not 0 < scale < 1e30:
            raise InputError(f"{path}: scale {layer} is {scale!r}, and not a positive number")
    made_for = content.get("made_for")
    if made_for is not None and not (
        isinstance(made_for, dict) and {"name", "signature"} <= set(made_for)
    ):
        raise InputError(f"{path}: 'made_for' must hold a model's 'name' and 'signature'")
    return ScalesFile(path, tuple(map(float, scales)), made_for)


def write_scales_for(source: Source, path: Path, scales: Sequence[float], **more: object) -> None:
    made_for = {"name": source.model, "signature": stored_signature(source.model, source.revision)}
    write_json(path, {"format": FORMAT, "scales": list(scales), "made_for": made_for, **more})


def model_signature(model: PreTrainedModel) -> str:
    """The same for a copy under another name, in another precision or with quantised layers.

    Signs survive any rounding, and fine-tuning flips some. Embeddings are not quantised, and
    the first tokens are often unused, so rows from a quarter of the way down are taken.
    """
    embeddings = model.get_input_embeddings().get_parameter("weight").detach()
    return _signature(model.config, embeddings[_signed_rows(model.config)])


def stored_signature(model: str, revision: str | None) -> str:
    config = load_config(model, revision)
    rows = stored_rows(model, revision, "model.embed_tokens.weight", _signed_rows(config))
    if rows is None:
        return model_signature(load_model(model, revision, None, "float32"))
    return _signature(config, rows)


def _signed_rows(config: PreTrainedConfig) -> slice:
    size = config.get_text_config().vocab_size
    return slice(size // 4, min(size, size // 4 + SIGNED_TOKENS))


def _signature(config: PreTrainedConfig, rows: Tensor) -> str:
    config = config.get_text_config()
    signs = rows.signbit().cpu().numpy().tobytes()
    rope = getattr(config, "rope_parameters", None) or {}
    own_rope = [float(rope.get(name) or 1) for name in ("rope_theta", "factor")]
    return digest([config.model_type, own_rope, hashlib.sha256(signs).hexdigest()])
