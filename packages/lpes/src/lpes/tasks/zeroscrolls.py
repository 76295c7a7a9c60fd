"""ZeroSCROLLS (Shaham et al., 2023): its validation split, the only one with answers."""

import re
import unicodedata
from collections.abc import Callable, Sequence
from functools import partial
from itertools import combinations
from math import prod
from pathlib import Path
from tempfile import TemporaryDirectory
from zipfile import BadZipFile, ZipFile

from lpes.tasks.long_item import LongItem
from posbias.errors import InputError
from posbias.tasks.answers import f1
from posbias.tasks.reading.fields import Row
from posbias.tasks.reading.rows import read_rows

TEXTS = ("id", "input", "output", "truncation_seperator")  # spelt so in the data
INDICES = ("document_start_index", "query_start_index")


def rouge(response: str, references: Sequence[str]) -> float:
    """The geometric mean of ROUGE-1, -2 and -L, each against the reference that suits it best."""
    from rouge_score.rouge_scorer import RougeScorer

    best = RougeScorer(["rouge1", "rouge2", "rougeL"]).score_multi(references, response)
    return float(prod(score.fmeasure for score in best.values()) ** (1 / 3))


def token_f1(response: str, references: Sequence[str]) -> float:
    def without_accents(text: str) -> str:
        letters = unicodedata.normalize("NFKD", text.replace("’", "'"))
        return "".join(letter for letter in letters if not unicodedata.combining(letter))

    return f1(without_accents(response), map(without_accents, references))


def concordance(response: str, references: Sequence[str]) -> float:
    """The share of pairs in the right order, or 0 unless the response is a permutation."""
    said, right = (list(map(int, re.findall(r"\d{1,9}", t))) for t in (response, references[0]))
    if sorted(said) != sorted(right):
        return 0.0
    pairs = [said.index(a) < said.index(b) for a, b in combinations(right, 2)]
    return sum(pairs) / len(pairs) if pairs else 1.0


METRICS: dict[str, Callable[[str, Sequence[str]], float]] = {
    **dict.fromkeys(("gov_report", "summ_screen_fd", "qmsum", "squality"), rouge),
    **dict.fromkeys(("qasper", "narrative_qa"), token_f1),
    "book_sum_sort": concordance,
}


def read_zeroscrolls(path: Path, task: str) -> list[LongItem]:
    """From the task's zip file. Rows with one `id` are one item with several references."""
    try:
        with ZipFile(path) as archive, TemporaryDirectory() as folder:
            names = [name for name in archive.namelist() if Path(name).name == "validation.jsonl"]
            if not names:
                raise InputError(f"{path}: holds no validation.jsonl")
            unpacked = Path(archive.extract(names[0], folder))
            try:
                return _items(unpacked, task)
            except InputError as error:
                raise InputError(str(error).replace(str(unpacked), f"{path}/{names[0]}")) from None
    except BadZipFile:
        raise InputError(f"{path}: not a zip file, or a damaged one") from None


def _items(path: Path, task: str) -> list[LongItem]:
    items: dict[str, LongItem] = {}
    references: dict[str, list[str]] = {}
    for where, row in read_rows(path):
        _check(where, row)
        text, (document, query) = row["input"], (int(row[name]) for name in INDICES)
        references.setdefault(row["id"], []).append(row["output"])
        items[row["id"]] = LongItem(
            id=row["id"],
            head=text[:document],
            document=text[document:query],
            tail=text[query:],
            tail_if_cut=row["truncation_seperator"] + text[query:],
            score=partial(METRICS[task], references=references[row["id"]]),  # type: ignore[call-arg]
        )
    return list(items.values())


def _check(where: str, row: Row) -> None:
    for name in (*TEXTS, *INDICES):  # numbers are read as text too
        if not isinstance(row.get(name), str):
            raise InputError(f"{where}: {name!r} is missing")
    document, query = (row[name] for name in INDICES)
    if not (document.isdecimal() and query.isdecimal()) or not (
        int(document) <= int(query) <= len(row["input"])
    ):
        raise InputError(f"{where}: the indices {document} and {query} do not fit 'input'")
