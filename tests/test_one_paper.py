"""A command of one paper runs no code of the others."""

import subprocess
import sys

from posbias.experiments.tables.scales import study_entries

RUN = """
import sys
from {package}.cli import app
app(sys.argv[1:], standalone_mode=False)
print(*sys.modules)
"""


def packages_imported_by(folder, package, *arguments):
    """Code cannot run unless it was imported, so this needs no profiler."""
    command = [sys.executable, "-c", RUN.format(package=package), *arguments]
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return set(done.stdout.splitlines()[-1].split()) & set(study_entries())


def test_a_cell_of_a_papers_table_imports_no_other_paper(tmp_path):
    cell = "reproduce", "kv", "--scale", "smoke", "--row", "tiny Llama, LPES"
    assert packages_imported_by(tmp_path, "lpes", *cell) == {"lpes", "posbias"}
    assert len(list(tmp_path.glob("results/runs/*/record.json"))) == 2  # its search and its test
