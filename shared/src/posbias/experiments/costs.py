"""From a run's declared work to operations, cards, memory, time and disk. All are estimates."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from math import ceil, log2
from pathlib import Path

from pydantic import PositiveFloat, PositiveInt

from posbias.backends.identity import TINY
from posbias.experiments.runs import Run
from posbias.experiments.work import Work
from posbias.settings import Settings

UNKNOWN_WEIGHTS = 8e9
MADE_ON_THE_SPOT = 1e6
GPU_FLOP_A_SECOND = 100e12  # a third of an A100's peak in bfloat16
JAX_FLOP_A_SECOND = 2e12  # float32, in small products
GENERATED_AS_READ = 20  # decoding waits for memory
SECONDS_TO_START = 60
TRAINING_CARDS = 8  # both papers that train used one node of eight
TRAINING_BYTES = 16  # a weight: two copies, its gradient, and Adam's two moments
USABLE = 0.7  # of a card's memory; activations and the cache need the rest
TIME_MARGIN = 3

ASSUMPTIONS = (
    "A model's weights are counted from its folder, or else read from its name; "
    f"{UNKNOWN_WEIGHTS / 1e9:g} billion if it says nothing.",
    "Tokens come from the settings, with assumed lengths of passages, keys and answers.",
    "A token costs 2 operations a weight to read, 6 to train on, 8 with activation checkpointing, "
    f"and {2 * GENERATED_AS_READ} to generate. Shared prefixes are not taken off.",
    f"A GPU does {GPU_FLOP_A_SECOND / 1e12:g} TFLOP/s, and {JAX_FLOP_A_SECOND / 1e12:g} in JAX. "
    f"Each run of a language model holds its cards {SECONDS_TO_START} s longer, to load.",
    f"A stored model takes 2 bytes a weight, and its checkpoints up to {2 * TRAINING_BYTES} while "
    "it trains.",
    "None of this was measured on a GPU, so expect to be off by a factor of two or three.",
)


class Hardware(Settings):
    gpus_per_node: PositiveInt = 8
    gpu_gb: PositiveFloat = 80


@dataclass(frozen=True)
class Needs:
    """Of one job, whose runs take turns."""

    nodes: int
    gpus: int  # on each node
    cores: int  # likewise
    mem_mb: int  # likewise
    gpu_hours: float

    @property
    def minutes(self) -> int:
        """To ask a scheduler for."""
        return 20 + ceil(TIME_MARGIN * 60 * self.gpu_hours / (self.nodes * self.gpus))


def weights_of(model: str | None) -> float:
    """Needs neither the network nor torch, so every node of a cluster finds the same."""
    if model is None or model.startswith(TINY):
        return MADE_ON_THE_SPOT
    if files := list(Path(model).glob("*.safetensors")):
        return sum(file.stat().st_size for file in files) / 2
    sizes = re.findall(r"(?<![a-z\d.])(?:(\d+)x)?(\d+(?:\.\d+)?)([bm])(?![a-z])", model.lower())
    counts = (int(n or 1) * float(size) * (1e9 if unit == "b" else 1e6) for n, size, unit in sizes)
    return max(counts, default=UNKNOWN_WEIGHTS)


def operations(work: Work, weights: float) -> float:
    passes = 4 if work.recipe and work.recipe.activation_checkpointing else 3
    return 2 * weights * (work.read + GENERATED_AS_READ * work.generated + passes * work.trained)


def cards_of(work: Work, hardware: Hardware) -> int:
    """A power of two, so that it divides the batch and the heads."""
    split = bool(work.recipe and work.recipe.zero)
    if work.recipe and not split:
        return 1
    on_cards = TRAINING_BYTES if split and not (work.recipe and work.recipe.offload) else 2
    to_fit = on_cards * weights_of(work.model) / (USABLE * hardware.gpu_gb * 1e9)
    wanted = max(to_fit, work.cards, min(TRAINING_CARDS, hardware.gpus_per_node) * split)
    cards = 2 ** ceil(log2(wanted))
    if work.recipe:  # each rank needs a pass of its own
        cards = min(cards, work.recipe.batch_size // work.recipe.micro_batch)
    return cards if split and to_fit > hardware.gpus_per_node else _within(cards, hardware)


def gpu_hours(work: Work, hardware: Hardware) -> float:
    if work.jax_flop:
        return work.jax_flop / JAX_FLOP_A_SECOND / 3600
    busy = operations(work, weights_of(work.model)) / GPU_FLOP_A_SECOND
    return (busy + SECONDS_TO_START * cards_of(work, hardware)) / 3600


def needs_of(runs: Sequence[Run], hardware: Hardware) -> Needs:
    works = [run.work for run in runs]
    cards = max(cards_of(work, hardware) for work in works)
    gpus = _within(cards, hardware)
    nodes = ceil(cards / gpus)
    host_bytes = max(_host_bytes(work, nodes) for work in works)
    return Needs(
        nodes=nodes,
        gpus=gpus,
        cores=4 * gpus,
        mem_mb=ceil(8000 * gpus + host_bytes / 1e6),
        gpu_hours=sum(gpu_hours(work, hardware) for work in works),
    )


def _within(cards: int, hardware: Hardware) -> int:
    return min(cards, 2 ** int(log2(hardware.gpus_per_node)))


def _host_bytes(work: Work, nodes: int) -> float:
    """The first rank exports a trained model through two whole copies."""
    each = 2.0 if not work.recipe else 6 + TRAINING_BYTES * work.recipe.offload / nodes
    return each * weights_of(work.model)
