"""A run's record as a file, of any format that a release wrote."""

from contextlib import suppress
from pathlib import Path

from pydantic import ValidationError

from posbias.errors import InputError
from posbias.experiments.runs.migrations import format_1, format_2
from posbias.experiments.runs.run import RECORD_FORMAT, Record
from posbias.files import read_stored, write_json

RECORD = "record.json"


def read_record(path: Path) -> Record:
    content = read_stored(path, RECORD_FORMAT)
    try:
        record = Record.model_validate(content)
        if record.format == 1:
            content = format_1.upgraded(content)
        if record.format <= 2:
            content |= format_2.upgraded(content["procedure"], content["settings"])
        return Record.model_validate(content)
    except (KeyError, TypeError, IndexError) as lacking:
        raise InputError(f"{path}: not a run's record: its settings lack {lacking}") from None
    except ValidationError as failure:
        error = failure.errors()[0]
        field = ".".join(map(str, error["loc"]))
        raise InputError(f"{path}: not a run's record: {field}: {error['msg']}") from None


def write_record(path: Path, record: Record) -> None:
    write_json(path, record.model_dump(mode="json") | {"format": RECORD_FORMAT}, indent=None)


def records_in(root: Path) -> list[Record]:
    records = []
    for path in sorted(root.glob(f"[!.]*/{RECORD}")):
        with suppress(FileNotFoundError):  # another job has just given it today's key
            records.append(read_record(path))
    return records
