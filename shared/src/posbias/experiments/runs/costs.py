"""From a run's declared work to operations, GPUs, memory, time and disk. All are estimates."""

from collections.abc import Sequence
from dataclasses import dataclass
from math import ceil, log2
from pathlib import Path

from pydantic import PositiveFloat, PositiveInt

from posbias.evaluation.work import Work
from posbias.experiments.runs.run import Run
from posbias.experiments.runs.shapes import UNKNOWN_WEIGHTS, cache_bytes, weights_of
from posbias.files import read_stored, write_json
from posbias.settings import Settings, validate

GPU_FLOP_A_SECOND = 100e12  # a third of an A100's peak in bfloat16
JAX_FLOP_A_SECOND = 2e12  # float32, in small products
GENERATED_AS_READ = 20  # decoding waits for memory
SECONDS_TO_START = 60
TRAINING_GPUS = 8  # both papers that train used one node of eight
TRAINING_BYTES = 16  # a weight: two copies, its gradient, and Adam's two moments
OFFLOADED_BYTES = 18  # those, and a gradient in 16 bits; DeepSpeed adds buffers
CHECKPOINT_BYTES = 14  # a float32 copy, Adam's two moments, and the weight in 16 bits
USABLE = 0.7  # of a GPU's memory; activations and prompts longer than assumed need the rest
OFFLOAD_FROM = 0.85  # of that memory, for a training's state, as `fine_tune` decides
DISK_BYTES_A_SECOND = 1e9
BUS_BYTES_A_SECOND = 12e9  # between the host and a GPU
HOST_WEIGHTS_A_SECOND = 0.7e9  # torch's Adam on the host's cores
PASS_TOKENS = 16_000  # of a training with activation checkpointing
TIME_MARGIN = 3

SPEED_FILE = "speed.json"
SPEED_FORMAT = 1


class Speed(Settings):
    """Parameters times tokens, a second. So one measurement serves models of any size."""

    format: int = SPEED_FORMAT
    origin: str | None = None  # what it was measured on. None: it is assumed
    read: PositiveFloat = GPU_FLOP_A_SECOND / 2
    generated: PositiveFloat = GPU_FLOP_A_SECOND / 2 / GENERATED_AS_READ
    trained: PositiveFloat = GPU_FLOP_A_SECOND / 6

    def seconds(self, work: Work, weights: float) -> float:
        """Activation checkpointing adds a fourth pass to a training's three."""
        trained = work.trained * (
            4 / 3 if work.recipe and work.recipe.activation_checkpointing else 1
        )
        each = work.read / self.read + work.generated / self.generated + trained / self.trained
        return weights * each


def read_speed(results: Path) -> Speed:
    """What `posbias selftest` measured, or else the assumption."""
    if not (path := results / SPEED_FILE).exists():
        return Speed()
    return validate(Speed, read_stored(path, SPEED_FORMAT), lambda keys: str(path))


def write_speed(results: Path, speed: Speed) -> Path:
    write_json(results / SPEED_FILE, speed.model_dump())
    return results / SPEED_FILE


def speed_line(speed: Speed) -> str:
    read, generated, trained = (
        f"{rate / 1e9:,.0f}" for rate in (speed.read, speed.generated, speed.trained)
    )
    rates = f"reads {read} tokens a second, generates {generated}, and trains on {trained}"
    if speed.origin:
        return (
            f"A model of 1B parameters {rates}. That is scaled from a measurement: {speed.origin}."
        )
    return (
        f"A model of 1B parameters {rates}. That is a guess for an A100, and may be off by a "
        "factor of three. `posbias selftest` measures your own device."
    )


def assumptions(speed: Speed) -> tuple[str, ...]:
    return (
        "A model's parameters are counted from its folder, or else read from its name; "
        f"{UNKNOWN_WEIGHTS / 1e9:g} billion if the name does not say.",
        "Tokens come from the settings, with assumed lengths of passages, keys and answers. "
        "Prompts that share a start are counted whole.",
        speed_line(speed),
        f"JAX does {JAX_FLOP_A_SECOND / 1e12:g} TFLOP/s, and each run of a language model takes "
        f"{SECONDS_TO_START} s to load.",
        f"A stored model takes 2 bytes a parameter, and a checkpoint {CHECKPOINT_BYTES}, which the "
        f"disk writes at {DISK_BYTES_A_SECOND / 1e9:g} GB/s.",
        f"Under offloading, Adam updates {HOST_WEIGHTS_A_SECOND / 1e9:g}B parameters a second, and "
        f"weights reach the GPU at {BUS_BYTES_A_SECOND / 1e9:g} GB/s.",
        "The hours count GPUs that wait: for a checkpoint, for the host, for the teacher, or for "
        "the other layers of a model that is split.",
    )


class Hardware(Settings):
    gpus_per_node: PositiveInt = 8
    nodes: PositiveInt | None = None  # the most that a job gets. None: as many as it needs
    gpu_gb: PositiveFloat = 80
    speed: Speed = Speed()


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


def gpus_to_fit(work: Work, hardware: Hardware) -> float:
    """How many GPUs the weights fill, with the cache or else the optimiser's state."""
    weights = weights_of(work.model)
    needed = 2 * weights + cache_bytes(work)
    if work.recipe and not work.recipe.offload and not work.recipe.lora_rank:
        needed = max(needed, TRAINING_BYTES * weights)
    return needed / (USABLE * hardware.gpu_gb * 1e9)


def gpus_of(work: Work, hardware: Hardware) -> int:
    """A power of two, so that it divides the batch and the heads."""
    split = bool(work.recipe and work.recipe.zero)
    if work.recipe and not split:
        return 1
    to_fit = gpus_to_fit(work, hardware)
    ranks = min(TRAINING_GPUS, hardware.gpus_per_node) if split else 1
    wanted = max(to_fit, work.gpus, ranks)
    gpus = 2 ** ceil(log2(wanted))
    if work.recipe:  # each rank needs a pass of its own
        gpus = min(gpus, work.recipe.batch_size // (work.recipe.micro_batch or 1))
    if not split or to_fit <= hardware.gpus_per_node:
        return _on_a_node(gpus, hardware)
    if hardware.nodes is None:
        return gpus
    return min(gpus, _on_a_node(gpus, hardware) * 2 ** int(log2(hardware.nodes)))


def offloads(work: Work, hardware: Hardware) -> bool:
    """Whether its recipe asks for that, or ZeRO will find that the GPUs are too few."""
    recipe = work.recipe
    if not (recipe and recipe.zero):
        return False
    state = TRAINING_BYTES * weights_of(work.model) * (not recipe.lora_rank)
    return recipe.offload or state >= OFFLOAD_FROM * gpus_of(work, hardware) * hardware.gpu_gb * 1e9


def checkpoint_bytes(work: Work) -> float:
    """Those of a LoRA training are too small to count."""
    if not work.recipe or work.recipe.lora_rank:
        return 0
    return CHECKPOINT_BYTES * weights_of(work.model)


def training_disk(work: Work) -> float:
    """A checkpoint is removed only once the next one stands. Then comes the model."""
    return 2 * checkpoint_bytes(work) + 2 * weights_of(work.model) if work.recipe else 0


def gpu_hours(work: Work, hardware: Hardware) -> float:
    """For which its GPUs are taken, whether they compute or wait."""
    if work.jax_flop:
        return work.jax_flop / JAX_FLOP_A_SECOND / 3600
    weights = weights_of(work.model)
    gpus = gpus_of(work, hardware)
    busy = hardware.speed.seconds(work, weights)
    waiting = (gpus - 1) * hardware.speed.seconds(_on_one_gpu(work, hardware), weights)
    waiting += gpus * (SECONDS_TO_START + _checkpoint_seconds(work))
    if offloads(work, hardware):
        waiting += _offload_seconds(work, gpus, hardware)
    return (busy + waiting) / 3600


def _on_one_gpu(work: Work, hardware: Hardware) -> Work:
    """The part for which the other GPUs wait: the teacher's, or all of a model split by layers."""
    if work.recipe:
        return Work(read=work.read_by_teacher, generated=work.generated)
    return work if gpus_to_fit(work, hardware) > 1 else Work()


def _checkpoint_seconds(work: Work) -> float:
    count = ceil(work.steps / work.recipe.steps_per_checkpoint) if work.recipe else 0
    return count * checkpoint_bytes(work) / DISK_BYTES_A_SECOND


def _offload_seconds(work: Work, gpus: int, hardware: Hardware) -> float:
    """Of all GPUs together. Each node's host takes its share of Adam's step.

    In each pass the weights go to the GPU twice and the gradients come back, 2 bytes each time.
    """
    weights = weights_of(work.model)
    adam = work.steps * weights / HOST_WEIGHTS_A_SECOND
    passes = max(work.steps * gpus, work.trained / PASS_TOKENS)
    copying = passes * 6 * weights / gpus / BUS_BYTES_A_SECOND
    return _on_a_node(gpus, hardware) * adam + copying


def needs_of(runs: Sequence[Run], hardware: Hardware) -> Needs:
    works = [run.work for run in runs]
    in_all = max(gpus_of(work, hardware) for work in works)
    gpus = _on_a_node(in_all, hardware)
    nodes = ceil(in_all / gpus)
    host_bytes = max(_host_bytes(work, nodes, hardware) for work in works)
    return Needs(
        nodes=nodes,
        gpus=gpus,
        cores=4 * gpus,
        mem_mb=ceil(8000 * gpus + host_bytes / 1e6),
        gpu_hours=sum(gpu_hours(work, hardware) for work in works),
    )


def _on_a_node(gpus: int, hardware: Hardware) -> int:
    return min(gpus, 2 ** int(log2(hardware.gpus_per_node)))


def _host_bytes(work: Work, nodes: int, hardware: Hardware) -> float:
    """The first rank exports a trained model through two whole copies."""
    each = 2.0 if not work.recipe else 6 + OFFLOADED_BYTES * offloads(work, hardware) / nodes
    return each * weights_of(work.model)
