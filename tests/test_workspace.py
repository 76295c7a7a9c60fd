"""The rules of the repository: who may import whom, and lists that must stay in step."""

import ast
import re
import shutil
import subprocess
import sys
import tomllib
from itertools import chain
from pathlib import Path

import pytest
from packaging.requirements import Requirement

from posbias.experiments.code_digest import imported_modules

ROOT = Path(__file__).parents[1]
PAPERS = {path.name for path in (ROOT / "packages").iterdir() if path.is_dir()}
MEMBERS = {"posbias": ROOT / "shared"} | {name: ROOT / "packages" / name for name in PAPERS}
HEAVY = {"torch", "jax", "transformers", "matplotlib", "scipy"}


def project(folder):
    return tomllib.loads((folder / "pyproject.toml").read_text())["project"]


def modules_after(code):
    script = f"import sys\ntry:\n    {code}\nfinally:\n    print(*sys.modules)"
    output = subprocess.check_output([sys.executable, "-c", script], text=True)
    return set(output.splitlines()[-1].split())


@pytest.mark.parametrize("package", sorted(MEMBERS))
def test_a_package_imports_no_sibling_and_keeps_to_its_framework(package):
    trees = [ast.parse(path.read_bytes()) for path in (MEMBERS[package] / "src").rglob("*.py")]
    imported = {name.partition(".")[0] for tree in trees for name in imported_modules(tree)}
    other_framework = (
        {"torch", "transformers"} if package == "emergence_theory" else {"jax", "optax"}
    )
    assert "posbias" in imported
    assert not imported & (PAPERS - {package} | {"position_bias"} | other_framework)


def test_neither_framework_comes_in_by_a_detour():
    assert "torch" not in modules_after("import emergence_theory.network.training")
    assert "jax" not in modules_after("import posbias.probe.worker")


@pytest.mark.parametrize("script", project(ROOT)["scripts"].values())
def test_help_loads_nothing_slow_and_so_claims_no_device(script):
    module = script.partition(":")[0]
    assert not HEAVY & modules_after(f"from {module} import app; app(['--help'])")


def test_planning_loads_no_framework():
    loaded = modules_after("from posbias.experiments.graph import Graph; Graph({})")
    assert not {"torch", "jax"} & loaded


def test_the_root_wheel_repeats_its_members_needs_scripts_and_papers():
    root, members = project(ROOT), [project(folder) for folder in MEMBERS.values()]
    needs = {need for member in members for need in member["dependencies"]} - {"posbias"}
    assert needs <= set(root["dependencies"])
    assert all(">=" in need for need in root["dependencies"])
    for member in members:
        assert member.get("scripts", {}).items() <= root["scripts"].items()
        papers = member["entry-points"]["posbias.papers"]
        assert papers.items() <= root["entry-points"]["posbias.papers"].items()


def pins(text):
    return dict(re.findall(r"^([\w.-]+)==(\S+)", text, re.MULTILINE))


def test_requirements_lock_meets_every_declared_need_and_names_no_address():
    committed = (ROOT / "requirements.lock").read_text()
    root, pinned = project(ROOT), pins(committed)
    for need in map(
        Requirement, chain(root["dependencies"], *root["optional-dependencies"].values())
    ):
        assert pinned[need.name] in need.specifier
    assert "://" not in committed


def test_requirements_lock_holds_the_packages_of_the_current_resolution():
    """Not its versions: a mirror may gain a release from before `exclude-newer` at any time."""
    if not (shutil.which("uv") and (ROOT / "uv.lock").exists()):
        pytest.skip("needs uv, and the uv.lock that `uv run` writes")
    export = ["uv", "export", "--frozen", "--offline", "--all-extras", "--no-emit-workspace"]
    current = pins(subprocess.check_output(export, cwd=ROOT, text=True))
    committed = pins((ROOT / "requirements.lock").read_text())
    assert "torch" in current
    assert set(committed) == set(current), "see 'Dependencies' in docs/architecture.md"
