"""Measure position bias in a model, compare cures for it, and load the one that was chosen.

This is the one package that may import several papers. docs/python.md explains its functions.
"""

from pkgutil import resolve_name
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from position_bias.cure_folder import load, load_answerer, load_arranger, load_rewrite
    from position_bias.from_python import compare, probe

__all__ = ["compare", "load", "load_answerer", "load_arranger", "load_rewrite", "probe"]


def __getattr__(name: str) -> object:
    """A function is imported when it is first used, so that the commands start quickly."""
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    module = "cure_folder" if name.startswith("load") else "from_python"
    return resolve_name(f"{__name__}.{module}:{name}")


def __dir__() -> list[str]:
    return __all__
