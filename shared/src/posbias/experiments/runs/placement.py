"""Where a graph's jobs run, and what each asks of Snakemake's executor."""

from collections.abc import Sequence
from functools import cached_property
from importlib.util import find_spec
from typing import Literal

from pydantic import PositiveFloat, PositiveInt

from posbias.errors import InputError
from posbias.experiments.runs.costs import Hardware, Needs, needs_of
from posbias.experiments.runs.gpus import visible_gpus
from posbias.experiments.runs.run import Run
from posbias.settings import Settings

WITHOUT_A_GPU = 10  # times the minutes


def jax_has_cuda() -> bool:
    return any(find_spec(f"jax_cuda{version}_plugin") for version in (12, 13))


class Placement(Settings):
    """The keys of `--config` that a profile sets."""

    where: Literal["here", "gpu", "slurm"] = "here"  # "gpu" is "here", but insists on a GPU
    backend: Literal["auto", "transformers", "vllm"] = "transformers"  # auto: vLLM if installed
    keep_models: bool = True
    gpus_per_node: PositiveInt = Hardware().gpus_per_node  # under Slurm, and in a dry run
    gpu_gb: PositiveFloat = Hardware().gpu_gb
    max_minutes: PositiveInt = 2 * 24 * 60

    @cached_property
    def local_gpus(self) -> int:
        """Where there are none, the profile gpu assumes `gpus_per_node`, for a dry run."""
        if self.where == "slurm":
            return 0
        assumed = self.gpus_per_node if self.where == "gpu" else 0
        return len(visible_gpus()) or assumed

    def check_machine(self) -> None:
        """Call it before the first job starts."""
        if self.where == "gpu" and not visible_gpus():
            raise InputError("the profile gpu needs an NVIDIA GPU, and none is visible")

    def _needs(self, runs: Sequence[Run]) -> Needs:
        gpus = self.local_gpus or self.gpus_per_node
        nodes = None if self.where == "slurm" else 1
        return needs_of(runs, Hardware(gpus_per_node=gpus, nodes=nodes, gpu_gb=self.gpu_gb))

    def _uses_gpus(self, runs: Sequence[Run]) -> bool:
        can = jax_has_cuda() or not all(run.work.jax_flop for run in runs)
        return can and (self.where == "slurm" or self.local_gpus > 0)

    def resources(self, runs: Sequence[Run], attempt: int) -> dict[str, int | str]:
        """By the names that the executors read."""
        needs = self._needs(runs)
        on_gpus = self._uses_gpus(runs)
        minutes = needs.minutes * (1 if on_gpus else WITHOUT_A_GPU) * attempt
        asked: dict[str, int | str] = {
            "mem_mb": needs.mem_mb,
            "runtime": min(self.max_minutes, minutes),
            # A resource and not a param, since a change of it must not rerun anything.
            "job_options": " ".join(self._job_options(needs, on_gpus)),
        }
        if self.where != "slurm":
            return asked | ({"gpu": needs.gpus} if on_gpus else {})
        asked |= {"nodes": needs.nodes, "cpus_per_task": needs.cores}
        if not on_gpus:
            return asked
        # Or the executor asks for a task on each GPU, and `cpus_per_task` for every one of them.
        asked["tasks_per_gpu"] = 0
        if needs.nodes == 1:
            return asked | {"gpu": needs.gpus}
        # Without `mpi` the executor would wrap the job in a step, from which srun cannot spread.
        return asked | {"gres": f"gpu:{needs.gpus}", "mpi": "srun", "tasks": needs.nodes}

    def _job_options(self, needs: Needs, on_gpus: bool) -> list[str]:
        """Of `posbias graph-job`."""
        backend = self.backend
        if backend == "auto":
            backend = "vllm" if find_spec("vllm") and on_gpus else "transformers"
        options = [f"--backend={backend}", f"--nodes={needs.nodes}"]
        if self.where == "slurm":  # which hands out the GPUs itself
            options.append(f"--cores={needs.cores}")
        elif on_gpus:
            options.append(f"--gpus={needs.gpus}")
        return options if self.keep_models else [*options, "--remove-models"]
