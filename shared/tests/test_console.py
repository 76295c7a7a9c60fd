"""What `run_command` does around every command."""

import subprocess
import sys

import pytest

# Handlers at exit run in reverse, so this one sees what `run_command` left.
PROGRAM = """
import atexit, gc, sys, types
from posbias.console import run_command

before = gc.get_freeze_count()
atexit.register(lambda: print(gc.get_freeze_count() > before))
run_command(lambda: sys.modules.setdefault(sys.argv[1], types.ModuleType(sys.argv[1])))
"""


@pytest.mark.parametrize(("loaded", "is_skipped"), [("another", True), ("triton", False)])
def test_the_collection_at_exit_is_skipped_unless_the_command_loaded_triton(loaded, is_skipped):
    said = subprocess.check_output([sys.executable, "-c", PROGRAM, loaded], text=True)
    assert said.split() == [str(is_skipped)]
