"""A hash of the code that a module can reach, so that an edit reruns just what it touches."""

import ast
from collections.abc import Iterator
from functools import cache
from importlib.util import find_spec
from pathlib import Path

from posbias.files import digest

# These cannot change a result, and nearly everything imports them.
PLUMBING = {
    "posbias.console",
    "posbias.errors",
    "posbias.files",
    "posbias.journal",
    "posbias.settings",
    "posbias.experiments.runs",
    "posbias.experiments.work",
}


@cache
def code_digest(module: str) -> str:
    """Cover `module` and all that it imports from its own package or from posbias.

    Nothing is imported. Comments, docstrings and layout do not count.
    """
    packages = {module.partition(".")[0], "posbias"}
    code: dict[str, str] = {}
    waiting = [module]
    while waiting:
        name = waiting.pop()
        if name in code or name in PLUMBING or name.partition(".")[0] not in packages:
            continue
        if path := _source_file(name):
            code[name], imported = _parse(path)
            waiting += imported
    if not code:
        raise ModuleNotFoundError(module)
    return digest(code)


def imported_modules(tree: ast.AST) -> Iterator[str]:
    """Every name that may be an imported module, from imports inside functions too."""
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom) and node.module:
            yield node.module
            yield from (f"{node.module}.{alias.name}" for alias in node.names)


@cache
def _parse(path: Path) -> tuple[str, list[str]]:
    tree = ast.parse(path.read_bytes())
    for node in ast.walk(tree):
        documented = isinstance(node, ast.Module | ast.ClassDef | ast.FunctionDef)
        if documented and ast.get_docstring(node) is not None:  # type: ignore[arg-type]
            del node.body[0]  # type: ignore[attr-defined]
    return ast.unparse(tree), list(imported_modules(tree))


def _source_file(module: str) -> Path | None:
    package, *rest = module.split(".")
    spec = find_spec(package)
    if spec is None or spec.origin is None:
        return None
    stem = Path(spec.origin).parent.joinpath(*rest)
    return next((p for p in (stem / "__init__.py", stem.with_suffix(".py")) if p.is_file()), None)
