"""The wheel outside the checkout. Its dependencies are borrowed from this environment."""

import os
import shutil
import subprocess
import sys
import sysconfig
import tomllib
import zipfile
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
pytestmark = pytest.mark.skipif(not shutil.which("uv"), reason="needs uv")


def call(*command, folder):
    environment = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    done = subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def test_the_wheel_brings_all_commands_configs_and_values(tmp_path):
    call("uv", "build", "--wheel", "--offline", "--out-dir", tmp_path, folder=ROOT)
    (wheel,) = tmp_path.glob("*.whl")
    sources = (ROOT / "src", ROOT / "shared/src", *ROOT.glob("packages/*/src"))
    files = (path.relative_to(src) for src in sources for path in src.rglob("[!.]*.*"))
    shipped = set(zipfile.ZipFile(wheel).namelist())
    assert {file.as_posix() for file in files if file.suffix != ".pyc"} <= shipped

    scripts = tmp_path / "env" / "bin"
    call("uv", "venv", "--python", sys.executable, "env", folder=tmp_path)
    install = "uv", "pip", "install", "--offline", "--no-deps", "--python", scripts / "python"
    call(*install, wheel, folder=tmp_path)
    # A folder that is named in this way has its own .pth files ignored, and so the checkout.
    (packages,) = tmp_path.glob("env/lib/*/site-packages")
    (packages / "borrowed.pth").write_text(sysconfig.get_path("purelib"))
    where = call(scripts / "python", "-c", "import lpes; print(lpes.__file__)", folder=tmp_path)
    assert where.startswith(str(packages))

    for name in tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["scripts"]:
        assert "Usage" in call(scripts / name, "--help", folder=tmp_path)
    table = "reproduce", "tableD", "--scale", "smoke", "--row", "QA"
    call(scripts / "where-is-answer", *table, folder=tmp_path)
    assert "the paper's 607 values" in call(
        scripts / "posbias", "diff", "--scale", "smoke", folder=tmp_path
    )
