"""A cell of a paper's table runs code in few of our files, and in no other paper's."""

import subprocess
import sys

from posbias.experiments.tables.scales import study_entries
from posbias.models.tiny import tiny_model, tiny_tokenizer

MOST_FILES = 75  # `position-bias lpes` adds two, which only register the commands

# Prints the files in which a function is called, and then the modules that were imported.
RUN = """
import sys
from inspect import CO_OPTIMIZED  # the flag of a function, which a module or a class lacks

import matplotlib.figure, scipy.special, transformers.models.llama.modeling_llama  # slow to profile
from lpes.cli import app
from posbias.models import cpu

cpu.prefers_onednn = lambda: True  # the longer way, on any CPU
called = set()
sys.setprofile(lambda frame, event, _: event == "call" and called.add(frame.f_code))
app(sys.argv[1:], standalone_mode=False)
sys.setprofile(None)
print(*{code.co_filename for code in called if code.co_flags & CO_OPTIMIZED}, sep="|")
print(*sys.modules)
"""


def test_a_cell_of_a_papers_table_crosses_few_files_and_imports_no_other_paper(tmp_path):
    for part in (tiny_model("llama:8"), tiny_tokenizer()):
        part.save_pretrained(tmp_path / "model")
    table = "reproduce", "kv", "--scale", "smoke", "--model", "model"
    command = [sys.executable, "-c", RUN, *table, "--row", "base", "--row", "LPES"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert len(list(tmp_path.glob("results/runs/*/record.json"))) == 3  # a search and two tests
    *_, called, imported = done.stdout.splitlines()
    assert set(imported.split()) & set(study_entries()) == {"lpes", "posbias"}
    inside = {file.replace("\\", "/").rpartition("/src/")[2] for file in called.split("|")}
    files = {file for file in inside if file.startswith(("lpes/", "posbias/"))}
    assert "lpes/search/genetic.py" in files
    assert len(files) <= MOST_FILES, sorted(files)
