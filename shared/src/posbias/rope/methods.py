"""The RoPE methods by name, as values that a sweep can install and key its samples by."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from posbias.files import file_sha256
from posbias.rope.buckets import attention_buckets
from posbias.rope.hooks import RopePatch
from posbias.rope.moice import load_routers, moice
from posbias.rope.ms_poe import ms_poe
from posbias.rope.patch import patch_rope

INTERPOLATION = 1.5  # as in Ms-PoE's comparison


class Method(NamedTuple):
    identity: Any  # plain values that differ whenever the answers could
    install: Callable[[Any], RopePatch]
    # From the number of layers to their scales, if that is all there is to it.
    by_layer: Callable[[int], Sequence[float]] | None = None


def _interpolate(model: Any) -> RopePatch:
    return patch_rope(model, scales=[INTERPOLATION] * model.config.num_hidden_layers)


# Those that need no search and no training, at their published settings.
READY_MADE = {
    "pi": Method("pi", _interpolate, lambda layers: [INTERPOLATION] * layers),
    "buckets": Method("buckets", attention_buckets),
    "ms-poe": Method("ms-poe", ms_poe),
}


def layer_scales(scales: Sequence[float]) -> Method:
    return Method(list(scales), lambda model: patch_rope(model, scales=scales), lambda _: scales)


def trained_moice(routers: Path) -> Method:
    return Method(
        ["moice", file_sha256(routers)],
        lambda model: moice(model, load_routers(routers, model.config)),
    )
