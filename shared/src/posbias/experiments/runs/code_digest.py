"""What a key knows of the code: the content of a method's own files, and the core's version.

Nothing is imported. Comments, docstrings, layout, imports and the files' names do not count.
"""

import ast
from collections.abc import Callable, Iterator
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from typing import NamedTuple

from posbias.files import digest

# Raise it when an edit to the core changes a run's result. Every run is then made again.
# shared/tests/test_core_version.py fails on the likeliest such edits.
CORE_VERSION = 1


class _Module(NamedTuple):
    code: str
    imported: list[str]


def is_core(module: str) -> bool:
    """All of posbias, except the cures that it ships."""
    if module in ("posbias.cures.cure", "posbias.cures.registry"):
        return True
    return module.partition(".")[0] == "posbias" and not module.startswith("posbias.cures.")


def method_digest(module: str) -> str:
    """Cover `module` and all that it imports from its own package, except the core.

    `module` may also be a file, whose package is then the folder that it lies in.
    """
    # A user's file may be edited while their notebook runs.
    beside = Path(module).parent.glob("*.py") if module.endswith(".py") else ()
    edited = tuple(path.stat().st_mtime_ns for path in beside if path.is_file())
    return _digest(module, is_core, edited)


def code_digest(module: str) -> str:
    """With the core, for what is cheap to make again, such as a report."""
    return _digest(module, None, ())


@cache
def _digest(module: str, is_left_out: Callable[[str], bool] | None, _edited: object) -> str:
    folder = Path(module).parent if module.endswith(".py") else None
    start = Path(module).stem if folder else module
    own_packages = ("posbias",) if folder else ("posbias", start.partition(".")[0])
    code: dict[str, str] = {}
    waiting = [start]
    while waiting:
        name = waiting.pop()
        if name in code or (is_left_out and is_left_out(name)):
            continue
        package, *inside = name.split(".")
        root = _package_root(package) if package in own_packages else folder and folder / package
        if root and (found := _read(root.joinpath(*inside), name)):
            code[name] = found.code
            waiting += found.imported
    return digest(sorted(filter(None, code.values())))


def imported_modules(tree: ast.AST, package: str = "") -> Iterator[str]:
    """Every name that may be an imported module, from imports inside functions too."""
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            parents = package.rsplit(".", node.level - 1)[:1] if node.level else []
            module = ".".join(filter(None, [*parents, node.module]))
            yield module
            yield from (f"{module}.{alias.name}" for alias in node.names)


def _read(stem: Path, name: str) -> _Module | None:
    if (stem / "__init__.py").is_file():
        return _parse((stem / "__init__.py").read_bytes(), package=name)
    if stem.with_suffix(".py").is_file():
        return _parse(stem.with_suffix(".py").read_bytes(), package=name.rpartition(".")[0])
    return None


@cache
def _parse(source: bytes, package: str) -> _Module:
    tree = ast.parse(source)
    imported = list(imported_modules(tree, package))
    return _Module(ast.unparse(_Statements().visit(tree)), imported)


class _Statements(ast.NodeTransformer):
    """Leaves out docstrings, and the imports that say only where something lies."""

    def visit_Expr(self, node: ast.Expr) -> ast.Expr | None:
        return None if isinstance(node.value, ast.Constant) else node

    def visit_ImportFrom(self, node: ast.ImportFrom) -> ast.ImportFrom | None:
        return node if any(alias.asname for alias in node.names) else None


def _package_root(package: str) -> Path | None:
    """Its folder, or for a lone module its file less the suffix. A notebook has neither."""
    try:
        spec = find_spec(package)
    except ValueError:
        return None
    if spec is None or not (folders := spec.submodule_search_locations or spec.origin):
        return None
    return Path(folders).with_suffix("") if isinstance(folders, str) else Path(next(iter(folders)))
