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

from posbias.experiments.runs.code_digest import imported_modules

ROOT = Path(__file__).parents[1]
PAPERS = {path.name for path in (ROOT / "packages").iterdir() if path.is_dir()}
MEMBERS = {"posbias": ROOT / "shared"} | {name: ROOT / "packages" / name for name in PAPERS}
HEAVY = {"torch", "jax", "transformers", "matplotlib", "scipy"}
UPDATE_PINS = "run `python pins/update.py`"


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


FOLDERS = [
    *("tasks", "rope", "models", "training", "evaluation", "cures"),
    *("experiments.runs", "experiments.tables", "reports", "cli"),
]


def level(module):
    """The single modules lie below every folder, except `api`, which nothing imports."""
    inside = f"{module}.".removeprefix("posbias.")
    levels = (n for n, folder in enumerate([*FOLDERS, "api"]) if inside.startswith(f"{folder}."))
    return next(levels, -1)


def test_imports_inside_posbias_point_one_way():
    source, upward = ROOT / "shared/src", set()
    folders = {path.parent.name for path in source.glob("posbias/*/__init__.py")}
    assert folders == {folder.partition(".")[0] for folder in FOLDERS}
    for path in source.rglob("*.py"):
        module = ".".join(path.relative_to(source).with_suffix("").parts)
        for name in imported_modules(ast.parse(path.read_bytes())):
            if name.startswith("posbias.") and level(name) > level(module):
                upward.add((module, name))
    assert not upward


def test_neither_framework_comes_in_by_a_detour():
    assert "torch" not in modules_after("import emergence_theory.network.training")
    assert "jax" not in modules_after("import posbias.experiments.runs.workers")


@pytest.mark.parametrize("script", project(ROOT)["scripts"].values())
def test_help_loads_nothing_slow_and_so_claims_no_device(script):
    module = script.partition(":")[0]
    assert not HEAVY & modules_after(f"from {module} import app; app(['--help'])")


def test_planning_loads_no_framework():
    loaded = modules_after("from posbias.experiments.tables.graph import Graph; Graph({})")
    assert not {"torch", "jax"} & loaded


def test_the_root_wheel_repeats_its_members_needs_scripts_and_entry_points():
    root, members = project(ROOT), [project(folder) for folder in MEMBERS.values()]
    needs = {need for member in members for need in member["dependencies"]} - {"posbias"}
    assert needs <= set(root["dependencies"])
    assert all(">=" in need for need in root["dependencies"])
    for member in members:
        assert member.get("scripts", {}).items() <= root["scripts"].items()
        for group, entries in member["entry-points"].items():
            assert entries.items() <= root["entry-points"][group].items(), group


@pytest.mark.parametrize("package", sorted(PAPERS))
def test_the_map_from_paper_to_code_names_only_what_exists(package):
    readme = (MEMBERS[package] / "README.md").read_text()
    table = readme.partition("## From paper to code")[2].partition("\n## ")[0]
    places = re.findall(r"\]\((\S+\.py)\)([^|;]*)", table)
    assert len(places) > 5
    for file, names in places:
        source = (MEMBERS[package] / file).read_text()
        for name in re.findall(r"\w+", names):
            assert re.search(rf"(def|class) {name}\b|^{name} =", source, re.M), (file, name)


def versions(requirements):
    return {(need.name, str(need.specifier)) for need in map(Requirement, requirements)}


def test_the_pins_meet_every_declared_need_and_name_no_address():
    pinned = versions(project(ROOT / "pins")["dependencies"])
    root = tomllib.loads((ROOT / "pyproject.toml").read_text())
    lists = [root["project"]["dependencies"], root["dependency-groups"]["dev"]]
    for need in map(Requirement, chain(*lists, *root["project"]["optional-dependencies"].values())):
        if need.name not in root["tool"]["uv"]["sources"]:
            found = [pin.removeprefix("==") for name, pin in pinned if name == need.name]
            assert found and all(version in need.specifier for version in found), UPDATE_PINS
    assert "://" not in (ROOT / "pins/pyproject.toml").read_text()


def test_the_pins_are_exactly_what_uv_resolved():
    if not (shutil.which("uv") and (ROOT / "uv.lock").exists()):
        pytest.skip("needs uv, and the uv.lock that `uv run` writes")
    export = "uv export --frozen --offline --all-extras --no-emit-workspace --no-hashes"
    lines = subprocess.check_output(export.split(), cwd=ROOT, text=True).splitlines()
    resolved = versions(line for line in lines if line[:1].isalnum())
    assert versions(project(ROOT / "pins")["dependencies"]) == resolved, UPDATE_PINS
