"""One run of each kind in the scale `smoke`, on the device and in a process that sees no GPU."""

import json
import os
import subprocess
import sys
from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from math import isclose
from pathlib import Path

from posbias.cli.selftest import Check, CheckResult
from posbias.errors import InputError
from posbias.experiments.runs.run import Compute, Run
from posbias.experiments.runs.store import RunStore
from posbias.experiments.runs.sweeps import CURED, FIT, CuredSweep
from posbias.experiments.tables.scales import load_scale

CPU_ONLY = {"CUDA_VISIBLE_DEVICES": "", "JAX_PLATFORMS": "cpu"}
# Rounding differs between devices, and a random model has near ties that it can flip.
TOLERANCE = 0.02
FEWEST_AGREEING = 0.9


def kinds_of_job() -> dict[str, Run]:
    """By their names. A kind is a procedure under one cure, or under none."""
    kinds: dict[str, Run] = {}
    for plan in load_scale("smoke").plans.values():
        for run in plan.runs:
            name = run.procedure.name
            if run.procedure in (FIT, CURED) and isinstance(run.settings, CuredSweep):
                name += f", {run.settings.cures[-1].name}"
            kinds.setdefault(name, run)
    return kinds


def check_jobs(kinds: dict[str, Run], device: str, folder: Path) -> Iterator[Check]:
    own = RunStore(folder / "device", Compute(device=device))
    command = [sys.executable, "-m", __name__, str(folder / "cpu"), *kinds]
    with (
        (folder / "cpu.log").open("w") as log,
        subprocess.Popen(command, env=os.environ | CPU_ONLY, stdout=log, stderr=log),
        suppress(Exception),  # each run that is missing is tried again by its own check
    ):
        own.complete(kinds.values())
    for name, run in kinds.items():
        yield name, partial(_agree, run, own, RunStore(folder / "cpu"))


def _agree(run: Run, own: RunStore, reference: RunStore) -> CheckResult:
    own.complete([run])
    if reference.record(run) is None:
        return False, "it ran on the device, but not on the CPU"
    ours = _values(own, run)
    theirs = _values(reference, run)
    if not theirs or run.procedure.name.endswith(".timing"):
        return True, "it ran, and its times are not compared"
    same = sum(_is_close(ours.get(place), value) for place, value in theirs.items())
    return same >= FEWEST_AGREEING * len(theirs), f"{same} of {len(theirs)} values are the CPU's"


def _values(store: RunStore, run: Run) -> dict[str, object]:
    """The run's result, and its responses, which tell more than a random model's marks do."""
    (record,) = store.lookup([run])
    found = dict(_leaves("", record.result))
    for path in (store.root / run.key).rglob("*.jsonl"):
        rows = map(json.loads, path.read_bytes().splitlines())
        responses = sorted(row.get("response") or row.get("text") or "" for row in rows)
        place = path.relative_to(store.root)
        found |= {f"{place} {text}": True for text in responses if text}
    return found


def _leaves(place: str, value: object) -> Iterator[tuple[str, object]]:
    if isinstance(value, dict | list):
        for name, part in value.items() if isinstance(value, dict) else enumerate(value):
            if not str(name).endswith("seconds"):
                yield from _leaves(f"{place}/{name}", part)
    else:
        yield place, value


def _is_close(ours: object, theirs: object) -> bool:
    if isinstance(ours, float) and isinstance(theirs, float):
        return isclose(ours, theirs, rel_tol=TOLERANCE, abs_tol=TOLERANCE / 10)
    return bool(ours == theirs)


if __name__ == "__main__":
    with suppress(InputError):  # each run that is missing fails its own check
        every = kinds_of_job()
        RunStore(Path(sys.argv[1]), Compute(device="cpu")).complete(every[n] for n in sys.argv[2:])
