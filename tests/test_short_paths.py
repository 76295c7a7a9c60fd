"""How many of our files a reader must open to follow a command."""

import sys

import posbias.cli.probe
import posbias.models.transformers_backend  # noqa: F401  what runs at import does not count
from posbias.models import cpu
from posbias.models.tiny import tiny_model, tiny_tokenizer
from position_bias.cli import main

MOST_FILES_OF_A_PROBE = 41


def files_called_by(work):
    """Ours, from their package on."""
    files = set()
    sys.setprofile(lambda frame, *_: files.add(frame.f_code.co_filename))
    try:
        work()
    finally:
        sys.setprofile(None)
    inside = (file.replace("\\", "/").rpartition("/src/")[2] for file in files)
    return {f for f in inside if f.startswith(("posbias/", "position_bias/")) and f.endswith(".py")}


def test_a_probe_of_lists_crosses_few_files(command, monkeypatch, tmp_path):
    for part in (tiny_model("llama"), tiny_tokenizer()):
        part.save_pretrained(tmp_path / "model")
    monkeypatch.setattr(cpu, "prefers_onednn", lambda: True)  # the longer way, on any CPU

    def probe():
        arguments = ("--model", "model", "--task", "kv", "--limit", 1, "--device", "cpu")
        status, output = command(main, "probe", *arguments, "--out", "out")
        assert status == 0, output

    files = files_called_by(probe)
    assert "posbias/reports/probe_report.py" in files
    assert len(files) <= MOST_FILES_OF_A_PROBE, sorted(files)
