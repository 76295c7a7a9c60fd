"""A full disk, two runs into one folder, Ctrl-C, a mistyped model and no network."""

import errno
import json
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import httpx2
import huggingface_hub
import pytest

from lpes.cli import main as lpes
from pos2distill.cli import main as pos2distill
from posbias.cli.main import main as posbias
from posbias.errors import InputError
from posbias.files import exclusive
from posbias.models.identity import hub_commit
from position_bias.cli import main as position_bias
from where_is_answer.cli import main as where_is_answer

LISTS = "--task kv --items 2 --limit 2 --max-new-tokens 2"
COMMANDS = {
    "probe": (posbias, f"probe {LISTS}"),
    "search": (lpes, f"search {LISTS} --examples 1 --generations 0"),
    "distil": (pos2distill, f"train {LISTS}"),
    "memorise": (where_is_answer, "train --documents d.txt --questions q.jsonl --steps 1"),
    "compare": (position_bias, f"compare {LISTS} --methods pi"),
}


@pytest.fixture(params=COMMANDS)
def run(command, request):
    Path("d.txt").write_text("The mill grinds rye. It shut in 1950.")
    Path("q.jsonl").write_text(json.dumps({"question": "What does it grind?", "answer": "rye"}))
    main, options = COMMANDS[request.param]
    return lambda model="tiny:llama:6": command(
        main, *options.split(), "--model", model, "--out", "out"
    )


def assert_ends_in_one_error(result, cause):
    code, output = result
    last = output.splitlines()[-1]
    assert code == 1 and last.startswith("error: ") and cause in last, output


def test_a_mistyped_model_is_named_before_anything_is_written(run):
    assert_ends_in_one_error(run("./my-modle"), "./my-modle: neither a folder nor")
    assert not list(Path("out").glob("[!.]*"))


def test_a_second_run_into_one_folder_is_refused(run):
    with exclusive(Path("out")):
        assert_ends_in_one_error(run(), "another run is writing to this folder")


def test_a_full_disk_is_named_and_leaves_no_half_file(run, monkeypatch):
    def full(_):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    monkeypatch.setattr(os, "fsync", full)
    assert_ends_in_one_error(run(), ": No space left on device")
    assert not [*Path("out").rglob("*.partial"), *Path("out").glob("report.html")]


@pytest.mark.skipif(sys.platform != "linux", reason="needs Linux's limit on a file's size")
def test_weights_that_do_not_fit_the_disk_give_one_line_and_the_training_goes_on_later(command):
    import resource

    Path("d.txt").write_text("The mill grinds rye.")
    Path("q.jsonl").write_text(json.dumps({"question": "What does it grind?", "answer": "rye"}))
    main, options = COMMANDS["memorise"]
    options = [*options.split(), "--model", "tiny:llama", "--no-rehearse", "--out", "out"]
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    for room in (100_000, 800_000):  # the weights take 580 kB, and the optimiser twice that
        resource.setrlimit(resource.RLIMIT_FSIZE, (room, limits[1]))
        try:
            result = command(main, *options)
        finally:
            resource.setrlimit(resource.RLIMIT_FSIZE, limits)
        assert_ends_in_one_error(result, "is the disk full?")
    assert command(main, *options)[0] == 0


def test_no_network_is_named(monkeypatch):
    def unreachable(*_, **__):
        raise httpx2.ConnectError("no route")

    monkeypatch.setattr(huggingface_hub, "hf_hub_download", unreachable)
    with pytest.raises(InputError, match=r"ConnectError.*the network"):
        hub_commit("somebody/far-away", None)


def test_ctrl_c_stops_without_a_traceback_and_keeps_the_answers(command):
    options = ["probe", "--model", "tiny:llama", "--task", "kv", "--items", "4", "--limit", "100"]
    options += ["--batch-size", "8", "--out", "out"]
    samples, script = Path("out/samples.jsonl"), Path(sys.executable).with_name("posbias")
    with subprocess.Popen(
        [script, *options],
        stderr=subprocess.PIPE,
        text=True,
        # A test run in the background would hand down an ignored SIGINT.
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as probe:
        while probe.poll() is None and not (samples.exists() and samples.stat().st_size):
            time.sleep(0.01)
        probe.send_signal(signal.SIGINT)
        said = probe.communicate()[1]
    assert (probe.returncode, "Traceback" in said, "Stopped." in said) == (130, False, True), said
    before = samples.read_text().splitlines()
    assert command(posbias, *options)[0] == 0
    assert set(before) < set(after := samples.read_text().splitlines()) and len(after) == 400
