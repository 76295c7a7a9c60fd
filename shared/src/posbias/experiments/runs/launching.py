"""Starting the ranks of a run's training: on this machine, or on all nodes of a Slurm job."""

import os
import socket
import subprocess
import sys
from collections.abc import Callable
from pathlib import Path
from pkgutil import resolve_name

import torch

from posbias.console import run_command
from posbias.errors import InputError
from posbias.experiments.runs.run import Finished, PendingRun, Result
from posbias.files import read_json, write_json
from posbias.models.loading import choose_device
from posbias.training import ranks
from posbias.training.fine_tuning import training_notes
from posbias.training.recipe import MODEL, Recipe

ORDER = "order.json"  # tells the ranks their run

Learn = Callable[[PendingRun, torch.device], None]


def trained(run: PendingRun, recipe: Recipe, learn: Learn) -> Result:
    """Have `learn`, a module's function, make the run's model; give the training's notes."""
    if training_notes(run.folder / MODEL) is None:
        if recipe.zero:
            _write_order(run, recipe, learn)
            command = [*torchrun(run.compute.nodes), "-m", __name__, str(run.folder)]
            if subprocess.run(command).returncode:
                raise InputError("the training's ranks failed; their messages are above")
        else:
            learn(run, choose_device(run.compute.device))
    return training_notes(run.folder / MODEL) or {}


def torchrun(nodes: int = 1) -> list[str]:
    """A rank on each GPU, or two in all on CPUs."""
    each = torch.cuda.device_count() or max(1, 2 // nodes)
    command = [sys.executable, "-m", "torch.distributed.run", f"--nproc-per-node={each}"]
    command += [f"--nnodes={nodes}", "--rdzv-backend=c10d"]
    if nodes == 1:
        return [*command, "--rdzv-endpoint=127.0.0.1:0", "--local-addr=127.0.0.1"]
    # This process runs on the job's first node, where the others meet it.
    with socket.create_server(("127.0.0.1", 0)) as free:
        meeting = f"{socket.gethostname()}:{free.getsockname()[1]}"
    cores = f"--cpus-per-task={os.environ.get('OMP_NUM_THREADS', 1)}"
    srun = ["srun", f"--nodes={nodes}", f"--ntasks={nodes}", cores, "--kill-on-bad-exit"]
    return [*srun, *command, f"--rdzv-endpoint={meeting}"]


def _write_order(run: PendingRun, recipe: Recipe, learn: Learn) -> None:
    def name(thing: Learn | type) -> str:
        return f"{thing.__module__}:{thing.__name__}"

    order = {
        "learn": name(learn),
        "kind": name(type(run.settings)),
        "settings": run.settings.model_dump(mode="json"),
        "seed": run.seed,
        "data": run.data and str(run.data),
        "needs": [(str(need.folder), need.result) for need in run.needs],
        "device": run.compute.device,
        "zero": recipe.zero,
    }
    write_json(run.folder / ORDER, order)


def _one_rank(folder: Path) -> None:
    order = read_json(folder / ORDER)
    settings = resolve_name(order["kind"]).model_validate(order["settings"])
    needs = tuple(Finished(Path(path), result) for path, result in order["needs"])
    run = PendingRun(settings, order["seed"], folder, order["data"] and Path(order["data"]), needs)
    device = ranks.join_ranks(choose_device(order["device"]), order["zero"])
    resolve_name(order["learn"])(run, device)
    ranks.leave_ranks()


if __name__ == "__main__":
    run_command(lambda: _one_rank(Path(sys.argv[1])))
