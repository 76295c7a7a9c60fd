"""JSON that a person may have edited: errors name the line, and nothing is dropped silently."""

import json
from collections import Counter
from typing import Any

from posbias.errors import InputError

DEEPEST = 64  # lists and objects inside each other


class _Twice(Exception):
    pass


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    if len(found := dict(pairs)) < len(pairs):
        raise _Twice(Counter(key for key, _ in pairs).most_common(1)[0][0])
    return found


PLAIN = json.JSONDecoder(object_pairs_hook=_without_repeats)
# For data, in which the answer 1.50 is not the answer 1.5.
AS_TYPED = json.JSONDecoder(
    object_pairs_hook=_without_repeats, parse_int=str, parse_float=str, parse_constant=str
)


def parse_json(text: str, file: object, line: int = 1, decoder: json.JSONDecoder = PLAIN) -> Any:
    """`text` starts at `line` of `file`."""
    try:
        value = decoder.decode(text)
        if text.count("[") + text.count("{") > DEEPEST:
            _check_depth(value)
    except json.JSONDecodeError as error:
        line += error.lineno - 1
        cause = f"not valid JSON: {error.msg.removesuffix(' at')} at column {error.colno}"
    except RecursionError:
        cause = f"nested too deeply; the limit is {DEEPEST} levels"
    except _Twice as twice:
        cause = f"the key {twice.args[0]!r} is given twice in one object, here or below"
    except ValueError:
        cause = "holds a number that is too long"
    else:
        return value
    raise InputError(f"{file}, line {line}: {cause}")


def _check_depth(value: Any) -> None:
    level = [value]
    for _ in range(DEEPEST):
        inside = (v.values() if type(v) is dict else v for v in level if type(v) in (dict, list))
        level = [v for values in inside for v in values if type(v) in (dict, list)]
        if not level:
            return
    raise RecursionError
