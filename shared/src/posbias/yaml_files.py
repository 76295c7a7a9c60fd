"""A YAML file that a person wrote, with the line of each key for error messages."""

from collections.abc import Callable, Hashable
from pathlib import Path
from typing import Any

import yaml

from posbias.errors import InputError
from posbias.settings import KeyPath
from posbias.text_files import read_text


class _StrictLoader(yaml.SafeLoader):
    """PyYAML would silently keep the last of two equal keys."""

    def construct_mapping(
        self, node: yaml.MappingNode, deep: bool = False
    ) -> dict[Hashable, object]:
        first: dict[str, int] = {}
        for index, (key, _) in enumerate(node.value):
            if first.setdefault(str(key.value), index) != index:
                problem = f"the key {key.value!r} is given twice"
                raise yaml.MarkedYAMLError(problem=problem, problem_mark=key.start_mark)
        return super().construct_mapping(node, deep)


def read_yaml(path: Path) -> tuple[dict[str, Any], Callable[[KeyPath], str]]:
    """The file's content, and a function from keys to "FILE, line N"."""
    text = read_text(path)
    try:
        content = yaml.load(text, _StrictLoader)
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        raise InputError(f"{path}, line {line}: not valid YAML: {error.problem}") from None
    except (yaml.YAMLError, ValueError, RecursionError) as error:
        cause = str(error).partition("\n")[0]
        raise InputError(f"{path}: not valid YAML: {cause}") from None
    if not isinstance(content, dict):
        raise InputError(f"{path}: expected keys with values")

    def locate(keys: KeyPath) -> str:
        node = yaml.compose(text, _StrictLoader)
        line = 0
        for key in keys:
            for name, value in node.value if isinstance(node, yaml.MappingNode) else ():
                if name.value == str(key):
                    node = value
                    line = name.start_mark.line
        return f"{path}, line {line + 1}"

    return content, locate
