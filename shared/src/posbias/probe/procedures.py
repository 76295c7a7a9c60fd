"""Sweeps, and the training of MoICE's routers, as runs that any package can declare."""

from pathlib import Path

from posbias.backends.identity import model_fingerprint
from posbias.data.sources import fingerprint, locate
from posbias.experiments.runs import Procedure, Run
from posbias.files import digest
from posbias.probe.settings import DEFAULT_QUESTIONS, Sweep

ROUTERS_FILE = "routers.safetensors"


def sweep_inputs(sweep: Sweep, data: Path | None) -> dict[str, str]:
    conversations = sweep.routers.conversations if sweep.routers else None
    names = filter(None, (sweep.data, sweep.template, conversations))
    files = {name: fingerprint(name, data) for name in names}
    return {"model": model_fingerprint(sweep.model, sweep.revision), **files}


def with_files(sweep: Sweep, data: Path | None) -> Sweep:
    """Paths in place of the names of data sets."""
    named = {"data": sweep.data, "template": sweep.template}
    return sweep.changed(**{field: str(locate(n, data)) for field, n in named.items() if n})


SWEEP = Procedure("posbias.sweep", "posbias.probe.worker:sweep_all", Sweep, sweep_inputs)
ROUTERS = Procedure("posbias.routers", "posbias.probe.router_worker:train_all", Sweep, sweep_inputs)


def sweep_run(sweep: Sweep, job: str, data: Path | None, routers_job: str | None = None) -> Run:
    needs = (routers_run(sweep, data, routers_job),) if sweep.routers else ()
    return Run(SWEEP, sweep, 0, job, data, needs)


def routers_run(sweep: Sweep, data: Path | None, job: str | None = None) -> Run:
    """Stripped of what the training does not depend on, so that sweeps share it."""
    if sweep.routers and sweep.routers.conversations:
        kept = {"model", "revision", "dtype", "method", "routers"}
        sweep = Sweep(**sweep.model_dump(include=kept))
    sweep = sweep.changed(positions=None, limit=DEFAULT_QUESTIONS)
    return Run(ROUTERS, sweep, 0, job or f"routers-{digest(sweep.model_dump())[:6]}", data)
