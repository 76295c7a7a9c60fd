"""JSON that a person may have edited: errors name the line, and nothing is dropped silently."""

import json
import re
from collections import Counter
from collections.abc import Iterator
from itertools import count, islice
from pathlib import Path

from posbias.errors import InputError
from posbias.text_files import MB, check_size, read_blocks

LARGEST_OBJECT = 512 * MB  # one object may hold all of a file's records, as SQuAD's does

_NEXT_VALUE = re.compile(r"[^\s,\[\]]|\Z")


def _without_repeats(pairs: list[tuple[str, object]]) -> dict[str, object]:
    if len(found := dict(pairs)) < len(pairs):
        [(twice, _)] = Counter(key for key, _ in pairs).most_common(1)
        raise ValueError(f"the key {twice!r} is given twice in one object, here or below")
    return found


# For data, in which the answer 1.50 is not the answer 1.5, and NaN marks a missing value.
AS_TYPED = json.JSONDecoder(
    object_pairs_hook=_without_repeats,
    parse_int=str,
    parse_float=str,
    parse_constant=lambda name: None if name == "NaN" else name,
)


def parse_json(text: str, file: object) -> object:
    try:
        return json.loads(text, object_pairs_hook=_without_repeats)
    except (ValueError, RecursionError) as error:
        raise InputError(f"{file}, line {getattr(error, 'lineno', 1)}: {_cause(error)}") from None


def json_values(path: Path) -> Iterator[tuple[str, object]]:
    """Streamed and as typed: the values of JSONL as "line N", a list's items as "record N".

    A last line that was cut off gives an `InputError` for its value.
    ijson would refuse the NaN that Python writes, and could name no line.
    """
    blocks = read_blocks(path, as_json=True)
    numbers = count(1)
    text = ""
    end = 0  # of what has been read in `text`
    line = 1
    open_lists = 0
    while found := _NEXT_VALUE.search(text, end):
        start = found.start()
        open_lists += text.count("[", end, start) - text.count("]", end, start)
        line += text.count("\n", end, start)
        try:
            value, end = AS_TYPED.raw_decode(text, start)
        except json.JSONDecodeError as error:
            may_go_on = error.msg.startswith("Unterminated") or len(text) - error.pos < 16
            # Doubling what is held parses a long value only a few times.
            if may_go_on and (more := "".join(islice(blocks, 1 + (len(text) - start) // MB))):
                check_size(f"{path}, line {line}", len(text) - start, LARGEST_OBJECT)
                text = text[start:] + more
                end = 0
                continue
            if start == len(text):
                break
            is_open = "}" not in text[error.pos :] or error.msg.startswith("Unterminated")
            if may_go_on and is_open and not open_lists and "\n" not in text[start:].rstrip():
                yield f"line {line}", InputError("not valid JSON: the last line is cut short")
                break
            last = line + text.count("\n", start, error.pos)
            raise InputError(f"{path}, line {line}: {_cause(error)} of line {last}") from None
        except (ValueError, RecursionError) as error:
            raise InputError(f"{path}, line {line}: {_cause(error)}") from None
        yield f"record {next(numbers)}" if open_lists else f"line {line}", value
        line += text.count("\n", start, end)
    if open_lists:
        raise InputError(f"{path}, line {line}: not valid JSON: the list is cut short")


def _cause(error: Exception) -> str:
    if isinstance(error, json.JSONDecodeError):
        return f"not valid JSON: {error.msg.removesuffix(' at')} at column {error.colno}"
    return "nested too deeply" if isinstance(error, RecursionError) else str(error)
