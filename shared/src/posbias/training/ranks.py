"""The processes of a training: one, or those that `torchrun` started."""

import os
import warnings
from datetime import timedelta
from importlib.util import find_spec
from typing import TypeVar

import torch
from torch import distributed

from posbias.errors import InputError

# The other ranks wait while the first one prepares the data, which can take hours.
PATIENCE = timedelta(days=2)

T = TypeVar("T")


def rank_count() -> int:
    return int(os.environ.get("WORLD_SIZE", 1))


def is_first_rank() -> bool:
    return int(os.environ.get("RANK", 0)) == 0


def check_ranks(zero: int, batch_size: int, micro_batch: int | None) -> None:
    if zero and not find_spec("deepspeed"):
        raise InputError("ZeRO needs DeepSpeed; install the extra `deepspeed`")
    if zero and "RANK" not in os.environ:
        raise InputError("ZeRO needs the command to be started by torchrun")
    if batch_size % ((micro_batch or 1) * rank_count()):
        raise InputError(
            f"a batch of {batch_size} does not divide into passes of {micro_batch or 1} "
            f"on {rank_count()} ranks"
        )


def join_ranks(device: torch.device, zero: int) -> torch.device:
    """Gives this rank's own device."""
    if "RANK" not in os.environ:
        return device
    if device.type == "cuda":
        device = torch.device("cuda", int(os.environ["LOCAL_RANK"]))
        torch.cuda.set_device(device)
    elif zero:
        os.environ["DS_ACCELERATOR"] = "cpu"
    if not distributed.is_initialized():
        distributed.init_process_group(
            "nccl" if device.type == "cuda" else "gloo", timeout=PATIENCE
        )
    if zero:
        import deepspeed

        # DeepSpeed would set this off for every layer of every step.
        warnings.filterwarnings("ignore", "`torch.distributed.* is deprecated", FutureWarning)
        # An optional operator for CPUs, which would take minutes to compile.
        deepspeed.ops.__compatible_ops__["deepspeed_shm_comm"] = False
        deepspeed.init_distributed(distributed.get_backend(), timeout=PATIENCE)
    return device


def wait_for_all() -> None:
    if distributed.is_initialized():
        distributed.barrier()


def from_first(value: T) -> T:
    """The first rank's value, on every rank."""
    box = [value]
    if distributed.is_initialized():
        distributed.broadcast_object_list(box)
    return box[0]


def leave_ranks() -> None:
    if distributed.is_initialized():
        distributed.destroy_process_group()
