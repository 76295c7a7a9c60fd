"""What every test shares: no network, repeatable property tests, and a way to call commands."""

import gc
import os
import sys
from importlib.util import find_spec
from itertools import pairwise
from pathlib import Path

import pytest
from hypothesis import settings

from posbias.experiments.runs.gpus import visible_gpus

os.environ["HF_HUB_OFFLINE"] = "1"
# A folder that does not exist, so that no test depends on which models a machine has fetched.
os.environ["HF_HUB_CACHE"] = str(Path(__file__).with_name(".no-models"))
os.environ.setdefault("OMP_NUM_THREADS", "1")  # tiny models only lose by more

settings.register_profile("seeded", derandomize=True, max_examples=50, deadline=None, database=None)
settings.load_profile("seeded")

REPEATABLE = ("--column", "--option", "--request-field", "--row", "--template-arg")
EXTRAS = {"deepspeed": "deepspeed", "slurm": "snakemake_executor_plugin_slurm", "vllm": "vllm"}


def pytest_collection_finish():
    """A training collects garbage several times, and would walk all the libraries each time."""
    gc.freeze()


def pytest_runtest_setup(item):
    for mark in item.iter_markers("extra"):
        if not find_spec(EXTRAS[mark.args[0]]):
            pytest.skip(f"needs the extra `{mark.args[0]}`")


def pytest_xdist_auto_num_workers():
    """With a GPU there is one process, since vLLM takes a whole GPU."""
    return 0 if visible_gpus() else min(4, os.cpu_count() or 1)


def without_overridden(words):
    for at, (flag, value) in enumerate(pairwise(words)):
        has_one_value = flag.startswith("--") and flag not in REPEATABLE and value[:2] != "--"
        if has_one_value and flag in words[at + 2 :]:
            return without_overridden(words[:at] + words[at + 2 :])
    return words


@pytest.fixture
def command(monkeypatch, capsys, tmp_path):
    """Call `main(*arguments)` as a shell would, in an empty folder; give its exit and output.

    A test may override an option of its fixture, since only the last `--name value` is passed on.
    """
    monkeypatch.chdir(tmp_path)

    def run(main, *arguments):
        capsys.readouterr()
        monkeypatch.setattr(
            sys, "argv", ["command", *without_overridden(list(map(str, arguments)))]
        )
        with pytest.raises(SystemExit) as stop:
            main()
        out, err = capsys.readouterr()
        code = stop.value.code
        return (1, out + err + code) if isinstance(code, str) else (code or 0, out + err)

    return run
