"""One row of a file to a question and its passages, whichever of the known schemas it has."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from difflib import get_close_matches
from functools import cache
from itertools import islice

from posbias.errors import InputError
from posbias.tasks.passages import documents_of, items_of, may_reveal
from posbias.tasks.questions import Document, gist
from posbias.tasks.reading.fields import (
    Columns,
    Fields,
    Row,
    answers_of,
    as_text,
    first_given,
    is_unanswerable,
    required,
)
from posbias.tasks.reading.literals import opened
from posbias.tasks.reading.logs import (
    ANSWER_MAY_BE_A_REPLY,
    NO_REFERENCE,
    ONE_CONTEXT,
    QUESTIONS,
    REFERENCES,
    RETRIEVED,
    from_log,
    golds_of,
    with_usual_names,
)
from posbias.tasks.reading.multihop import passages_and_hops
from posbias.tasks.reading.raw_question import RawQuestion, without_copies
from posbias.tasks.reading.rows import RowSource, rows_and_faults
from posbias.text_files import say_once

FIELDS = Fields(
    texts=(*QUESTIONS, "key", "value", "title"),
    structured=(
        *("answers", "answer", "gold", "distractors", "ordered_kv_records"),
        *("positive_ctxs", "hard_negative_ctxs", "negative_ctxs"),
    ),
    optional=(
        *(*REFERENCES, *RETRIEVED, "reference_contexts", "context", "output"),
        *("answer_aliases", "paragraphs", "question_decomposition", "supporting_facts"),
    ),
    synonyms=(QUESTIONS, ("answers", "answer", *REFERENCES), RETRIEVED),
)
# A record with one of these is of a curated set, in which a mistake is to be mended, not skipped.
CURATED = {
    *("gold", "distractors", "ordered_kv_records"),
    *("positive_ctxs", "paragraphs", "supporting_facts"),
}
_CONTEXTS = {"context", "contexts", "reference_contexts"}  # which `with_usual_names` may make gold
# RAGAS's generator writes the last two where it found no reference.
_BLANK = ("", "[]", "nan", "The answer to given question is not present in context")
SAMPLED_RECORDS = 100  # to tell whether a file is a log, and how many passages its longest have
LOGGED = {*QUESTIONS[1:], *REFERENCES, *RETRIEVED, "reference_contexts", "context", "output"}


def read_questions(
    records: RowSource, columns: Columns, counts: Counter[str]
) -> Iterator[RawQuestion]:
    """Those that can be scored, with their rows' numbers as ids. `counts` takes what changed."""
    for record in read_raw_questions(records, columns, counts):
        if not record.gold:
            counts[f"{' '.join(record.remarks) or 'had no gold passage'} and were skipped"] += 1
            continue
        if record.copies:
            counts["had the gold passage among the distractors too; it appears once"] += 1
        counts.update(record.remarks)
        yield record


def read_raw_questions(
    records: RowSource, columns: Columns, counts: Counter[str]
) -> Iterator[RawQuestion]:
    """With gold or without. `counts` takes the repeats, and a log's records that make no sense."""
    seen: set[int] = set()
    first_places: dict[str, str] = {}  # by what was wrong there
    fields = FIELDS.mapped(columns)

    @cache
    def is_log() -> bool:
        early = islice(rows_and_faults(records, fields), SAMPLED_RECORDS)
        return _is_logged({name for _, row in early if isinstance(row, dict) for name in row})

    for number, (where, row) in enumerate(rows_and_faults(records, fields), 1):
        try:
            if isinstance(row, InputError):
                raise row
            record = without_copies(_record(str(number), row))
        except InputError as error:
            names = set(row) if isinstance(row, dict) else set()
            if names & CURATED or not (_is_logged(names) or is_log()):
                raise InputError(f"{where}: {error}") from None
            place = first_places.setdefault(str(error), where.rpartition(", ")[2])
            counts[f"could not be read and were skipped, first {place}: {error}"] += 1
            continue
        texts = [gist(record.passages[n].text) for n in record.gold]
        if record.retrieved and not texts:
            texts = ["\n".join(passage.text for passage in record.passages)]
        keys = {hash((gist(record.text), text)) for text in texts}
        if keys & seen:
            own = "gold passage" if record.gold else "passages"
            counts[f"repeated an earlier question and its {own}, and were skipped"] += 1
            continue
        seen |= keys
        yield record


def _is_logged(names: set[str]) -> bool:
    return bool(names & LOGGED) and not names & CURATED


def _record(number: str, row: Row) -> RawQuestion:
    if row.get("ordered_kv_records") is not None:
        return _key_value_list(number, row)
    text = as_text(required(row, *QUESTIONS), "question")
    if is_unanswerable(row):
        return RawQuestion(number, "qa", text, (), remarks=("were marked as unanswerable",))
    if "ctxs" not in row and first_given(row, "positive_ctxs"):
        return _dpr(RawQuestion(number, "qa", text, _answers(row)), row)
    if not first_given(row, "gold") and first_given(row, "paragraphs", "supporting_facts"):
        record = RawQuestion(number, "qa", text, _answers(row), *passages_and_hops(row))
        is_hotpot = not {"evidences", "paragraphs"} & set(row)
        return replace(record, group=str(row.get("type") or "") if is_hotpot else "")
    may_be_logged = bool(row.keys() & _CONTEXTS) and not first_given(row, "gold")
    row = with_usual_names(row)
    listed = first_given(row, *RETRIEVED)
    if listed and listed != "ctxs" and first_given(row, "gold"):  # then it may be none of ours
        is_ours = isinstance(opened(row[listed], listed), list) and not row.get("distractors")
        listed = listed if is_ours else None
    if listed:
        return from_log(RawQuestion(number, "qa", text, _answers(row, is_log=True)), row, listed)

    answers = _answers(row, may_be_logged)
    golds = golds_of(row)
    if not golds and not first_given(row, "gold"):
        near = get_close_matches("gold", set(row) - {"gold"}, 1)
        advice = f"is it {near[0]!r}?" if near else "name yours with --column contexts=NAME"
        raise InputError(f"'gold' is missing, and so is a list of retrieved passages; {advice}")
    if not answers:
        return RawQuestion(number, "qa", text, (), remarks=(NO_REFERENCE,))
    if "distractors" not in row and (near := get_close_matches("distractors", row, 1, 0.85)):
        raise InputError(f"unknown field {near[0]!r}; did you mean 'distractors'?")
    for name in row:
        if name.startswith("distractor") and name != "distractors":
            say_once(f"the field {name!r} is not read; name it as in distractor_1 or distractors")
    passages = golds + documents_of(row, "distractors")
    record = RawQuestion(number, "qa", text, answers, passages, list(range(len(golds))))
    # SQuAD has `answers`. A chain logs its reply as `answer`, and may join its passages.
    if may_be_logged and first_given(row, "gold") and not first_given(row, "answers"):
        is_reference = first_given(row, *REFERENCES)
        return replace(record, remarks=(ONE_CONTEXT, *[ANSWER_MAY_BE_A_REPLY] * (not is_reference)))
    return record


def _answers(row: Row, is_log: bool = False) -> tuple[str, ...]:
    """In a log that has a field for the reference, `answer` is what the system replied."""
    references = [name for name in REFERENCES if name in row]
    names = (
        ("answers", *references) if is_log and references else ("answers", "answer", *references)
    )
    if is_log:
        names = tuple(name for name in names if str(row.get(name)).strip() not in _BLANK)
        if not first_given(row, *names):
            return ()
    aliases = (as_text(alias, "alias") for alias in items_of(row, "answer_aliases", joined=True))
    return tuple(dict.fromkeys((*answers_of(row, names), *aliases)))


def _dpr(record: RawQuestion, row: Row) -> RawQuestion:
    """Its training data. The retriever's output has `ctxs`."""
    if not (positives := documents_of(row, "positive_ctxs")):
        return record
    negatives = documents_of(row, "hard_negative_ctxs") + documents_of(row, "negative_ctxs")
    others = [d for d in dict.fromkeys(negatives) if not may_reveal(d, record.answers)]
    return replace(record, passages=[positives[0], *others], gold=[0], candidates=True)


def _key_value_list(number: str, row: Row) -> RawQuestion:
    key, value = as_text(required(row, "key"), "key"), as_text(required(row, "value"), "value")
    records = row["ordered_kv_records"]
    if not isinstance(records, list) or any(type(r) is not list or len(r) != 2 for r in records):
        raise InputError("'ordered_kv_records' must be a list of [key, value] pairs")
    pairs = [Document(as_text(v, "value"), as_text(k, "key")) for k, v in records]
    gold = Document(value, key)
    if [pair for pair in pairs if pair.title == key] != [gold]:
        raise InputError(f"the key {key!r} must be in the list once, with its value")
    return RawQuestion(number, "kv", key, (value,), pairs, [pairs.index(gold)])
