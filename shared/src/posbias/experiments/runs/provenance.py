"""Where a result came from. It names no user, host or path, so it can be published."""

import os
import platform
import re
import subprocess
import sys
from datetime import UTC, datetime
from functools import cache
from importlib.metadata import version
from pathlib import Path

from pydantic import BaseModel

LIBRARIES = ("jax", "numpy", "optax", "torch", "transformers", "vllm")


class Provenance(BaseModel):
    commit: str | None  # None outside a git checkout
    uncommitted_changes: bool
    versions: dict[str, str]
    hardware: str
    device: str
    backend: str | None = None  # what ran a language model
    finished: str
    seconds: float


def provenance(device: str, seconds: float, backend: str | None = None) -> Provenance:
    commit, changed = checkout_state()
    versions = {name: version(name) for name in LIBRARIES if name in sys.modules}
    return Provenance(
        commit=commit,
        uncommitted_changes=changed,
        versions={"python": platform.python_version(), **versions},
        hardware=hardware(),
        device=device,
        backend=backend,
        finished=datetime.now(UTC).isoformat(timespec="seconds"),
        seconds=round(seconds, 1),
    )


@cache
def checkout_state() -> tuple[str | None, bool]:
    """The commit of this source, and whether it has edits. Call it early: it is remembered."""

    def git(*arguments: str) -> str:
        command = ["git", "--no-optional-locks", "-C", str(Path(__file__).parent), *arguments]
        return subprocess.run(command, capture_output=True, text=True, check=True).stdout.strip()

    try:
        # An installed copy may lie inside somebody else's repository.
        git("ls-files", "--error-unmatch", Path(__file__).name)
        changes = git("status", "--porcelain", "--", ":/", ":(top,exclude)results")
        return git("rev-parse", "HEAD"), bool(changes)
    except (OSError, subprocess.CalledProcessError):
        return None, False


def hardware() -> str:
    cpu_info = Path("/proc/cpuinfo")
    named = cpu_info.exists() and re.search(r"model name\s*: (.+)", cpu_info.read_text())
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return (
        f"{named[1] if named else platform.machine()}, {cores} {'core' if cores == 1 else 'cores'}"
    )
