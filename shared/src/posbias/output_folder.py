"""An output folder belongs to one command, and nothing that a command reads is written to."""

import os
import re
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

from posbias.errors import InputError
from posbias.files import exclusive, read_stored, write_json

Inputs = Mapping[str, str | Path | None]  # what a command may read, by the name of its option

FORMAT = 1
OWNER = ".command.json"
LOGS = (".log", ".out", ".err")  # a shell or a scheduler may put these beside the results

# The first release wrote no owner. Its folders are known by a file, and by how that file starts.
_SAMPLE, _ENTRY = r'\{"format": 1, "id"', r'\{"format": 1, "key"'
_WITHOUT_OWNER = {
    "lpes search": {"marks.jsonl": _ENTRY},
    "position-bias compare": {
        "runs/*/samples.jsonl": _SAMPLE,
        "bias/samples.jsonl": _SAMPLE,
    },
    "pos2distill train": {
        "model/training.json": r'(?s)\{\s*"format": 1,\s*"key".*"questions_asked"',
        "work/*/teacher.jsonl": _ENTRY,
        "bias/samples.jsonl": _SAMPLE,
    },
    "where-is-answer train": {
        "model/training.json": r'(?s)\{\s*"format": 1,\s*"key".*"documents_cut"',
        "work/*/*-ranks-*-a-pass": "",
    },
    "emergence-theory train": {"runs/*/checkpoint.npz": "PK"},
    "posbias probe": {
        "samples.jsonl": _SAMPLE,
        "earlier-samples.jsonl": _SAMPLE,
        "prompts.jsonl": r'\{"id": "[^"]*", "position": \d+, "prompt": ',
    },
}


def check_output(folder: Path, command: str, inputs: Inputs) -> None:
    """Refuse a folder that holds one of the command's inputs, or anything but its own results."""
    check_inputs_stay(inputs, [folder])
    if folder.exists() and not folder.is_dir():
        raise InputError(f"{folder}: is a file, and --out takes a folder")
    found = sorted(p.name for p in folder.glob("[!.]*") if p.suffix not in LOGS)
    if found and command not in (owners := _owners(folder)):
        content = f"the results of `{owners[0]}`" if owners else f"other files, such as {found[0]}"
        raise InputError(f"{folder}: holds {content}; give --out an empty or a new folder")


def check_inputs_stay(inputs: Inputs, written: Iterable[Path]) -> None:
    """Refuse a file or folder to be `written` that is one of the `inputs`, or holds one."""
    # Unlike Path.exists, this takes a system prompt that is too long for a file's name.
    paths = {name: Path(text) for name, text in inputs.items() if text and os.path.exists(text)}  # noqa: PTH110
    for target in filter(Path.exists, written):
        for name, path in paths.items():
            # A link may lead into the target, or lie in it and lead out.
            places = path.resolve(), *path.resolve().parents
            places += path.parent.resolve(), *path.parent.resolve().parents
            if any(map(target.samefile, places)):
                option = "--" + name.replace("_", "-")
                raise InputError(
                    f"{path}: is read as {option}, and {target} would be written to; "
                    "choose an --out that holds no input"
                )


def check_results(folder: Path) -> None:
    """The papers' commands share a folder of results, which must be no other command's."""
    if (folder / OWNER).exists():
        raise InputError(f"{folder}: holds the results of `{_owners(folder)[0]}`; change --results")


@contextmanager
def owning(folder: Path, command: str) -> Iterator[None]:
    """Mark a folder that has passed `check_output`, and keep other processes out of it."""
    with exclusive(folder):
        write_json(folder / OWNER, {"format": FORMAT, "command": command})
        yield


def _owners(folder: Path) -> list[str]:
    if (folder / OWNER).exists():
        return [read_stored(folder / OWNER, FORMAT).get("command", "another command")]
    return [
        command
        for command, signs in _WITHOUT_OWNER.items()
        if any(_starts(path, start) for name, start in signs.items() for path in folder.glob(name))
    ]


def _starts(path: Path, pattern: str) -> bool:
    if path.is_dir():
        return not pattern
    with path.open("rb") as file:
        return bool(re.match(pattern.encode(), file.read(4096)))
