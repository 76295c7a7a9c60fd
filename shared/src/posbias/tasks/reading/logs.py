"""What retrieval tools call their fields, and which of the passages in a log is gold."""

import re
from collections.abc import Sequence
from dataclasses import replace

from posbias.tasks.bm25 import terms
from posbias.tasks.key_words import is_sentence
from posbias.tasks.passages import (
    as_document,
    documents_of,
    flagged,
    has_blank_text,
    holds_answer,
    is_within,
    items_of,
)
from posbias.tasks.questions import Document, gist
from posbias.tasks.reading.fields import Row, first_given
from posbias.tasks.reading.literals import opened
from posbias.tasks.reading.raw_question import RawQuestion, remarked, without_copies

# Each tool's name for the same thing. The first that a record has counts.
QUESTIONS = ("question", "user_input", "query", "input", "query_str")
REFERENCES = (
    *("golden_answers", "ground_truths", "possible_answers"),
    *("reference", "reference_answer", "ground_truth", "expected_output", "expectedoutput"),
    "gt_answer",
)
DEEPEVALS = ("retrieval_context", "retrievalcontext")
RETRIEVED = (
    *("ctxs", "retrieved_contexts", "contexts", "source_nodes", "source_documents"),
    *("retrieval_result", *DEEPEVALS, "retrieved_context", "passages", "documents", "docs"),
)
GOLDS = ("gold", "reference_contexts", "positive_ctxs")
VERDICTS = {"yes", "no", "true", "false"}  # a passage need not hold these to support them
ANSWER_MAY_BE_A_REPLY = (
    "were scored against 'answer'; if that is your system's own reply, name the reference with "
    "--column answers=NAME"
)
NO_REFERENCE = "had no reference answer (name yours with --column answers=NAME)"
ONE_CONTEXT = (
    "had one text for 'context', which was taken for the gold passage; give retrieved passages "
    "as a list"
)
FOUND_BY_SUPPORT = (
    "had a sentence for a reference, and no gold marked; the gold is the passage that holds "
    "clearly the most of its words, leaving out the question's"
)

SHORTEST_CHUNK = 60  # characters
STEM = 5  # letters, so that "opens" supports "opened"
NAME_WEIGHT = 3  # of a name or a number, where another word has 1
LEAD = 0.2  # of the best passage's share over that of the next

_COMMON = """a about according after all also an and answer any are as at be because been before but
by can context could did do document does each for from had has have he her his how however i if in
into is it its may more must no not of on or our passage s she should so such t than that the their
them then there these they this those to was we were what when where which while who why will with
would yes you your"""
COMMON_WORDS = frozenset(_COMMON.split())


def with_usual_names(row: Row) -> Row:
    """FlashRAG nests its passages, and `context` means another thing to each tool."""
    if first_given(row, "gold", "distractors", "ctxs"):
        return row
    output = row.get("output")
    if isinstance(output, str) and "retrieval_result" in output:
        output = opened(output, "output")
    if isinstance(output, dict) and not first_given(row, *RETRIEVED):
        row = row | {"retrieval_result": output.get("retrieval_result")}
    if {"expected_output", "expectedoutput", *DEEPEVALS} & set(row):  # DeepEval's ideal passages
        return row | {"reference_contexts": items_of(row, "context", joined=True) or None}
    # In a test set of RAGAS 0.1, `contexts` are what the question was made from.
    if "evolution_type" in row and "answer" not in row and not first_given(row, *GOLDS):
        row = row | {"reference_contexts": row.get("contexts"), "contexts": None}
    if first_given(row, *RETRIEVED) or not (context := opened(row.get("context"), "context")):
        return row
    if isinstance(context, list):  # LangChain
        return row | {"contexts": context}
    return row | {"gold": {"text": context, "title": row.get("title")}}  # SQuAD


def golds_of(row: Row) -> list[Document]:
    if not (name := first_given(row, *GOLDS)):
        return []
    if name == "gold" and not isinstance(row[name], list):
        return [as_document(row[name], name)]
    return documents_of(row, name)


def from_log(record: RawQuestion, row: Row, name: str) -> RawQuestion:
    logged = items_of(row, name, joined=name in DEEPEVALS)
    if len(items := [item for item in logged if not has_blank_text(item)]) < len(logged):
        record = remarked(record, "had a passage with no text, which was left out")
    passages = [as_document(item, name) for item in items]
    # The lost-in-the-middle benchmark and HELMET have already moved the gold passage.
    is_moved = "positive_ctxs" in row or bool(flagged(items, "isgold"))
    record = replace(record, passages=passages, retrieved=not is_moved)
    if not record.answers:
        return replace(record, remarks=(NO_REFERENCE,))
    if name != "ctxs" and not first_given(row, "answers", "gold", *REFERENCES):
        record = remarked(record, ANSWER_MAY_BE_A_REPLY)

    golds = golds_of(row)
    wanted = [gist(document.text) for document in golds]
    gists = [gist(passage.text) for passage in passages] if wanted else []
    marked = (
        flagged(items, "isgold", "is_gold")
        or [n for n, own in enumerate(gists) if own in wanted]
        or [
            number  # the same text, cut into other chunks
            for number, own in enumerate(gists)
            if any(is_within(other, own) for other in wanted)
            or any(_is_a_chunk(passages[number], other, record.answers) for other in wanted)
        ]
    )
    if marked:
        return replace(record, gold=marked)
    if first_given(row, "gold"):  # it stands apart from the list
        gold = list(range(len(golds)))
        return replace(record, passages=golds + passages, gold=gold, retrieved=False)
    answers = tuple(a for a in record.answers if gist(a) not in VERDICTS)
    holders = flagged(items, "has_answer", "hasanswer") or [
        number for number, passage in enumerate(passages) if holds_answer(passage, answers)
    ]
    if not holders:
        # DPR's answers are spans of a passage, however long.
        return _by_support(record, [a for a in answers if name != "ctxs" and is_sentence(a)])
    record = without_copies(replace(record, gold=holders, any_gold_will_do=True))
    if len(record.gold) > 1:
        return remarked(record, "had several passages that hold the answer; all count as gold")
    return remarked(record, "had no gold marked, and one passage that holds the answer")


def _is_a_chunk(passage: Document, whole: str, answers: tuple[str, ...]) -> bool:
    """Of the gist `whole`, and more than its heading."""
    own = gist(passage.text)
    is_long = len(own) >= min(SHORTEST_CHUNK, len(whole) / 2)
    return is_within(own, whole) and (is_long or holds_answer(passage, answers))


def _by_support(record: RawQuestion, sentences: list[str]) -> RawQuestion:
    distinct = list({gist(p.text): p for p in reversed(record.passages)}.values())
    for sentence in sentences:
        if (best := best_support(record.text, sentence, distinct)) is not None:
            gold = [record.passages.index(distinct[best])]
            return remarked(replace(record, gold=gold), FOUND_BY_SUPPORT)
    lacking = "clearly supports the reference" if sentences else "holds the answer"
    return replace(record, remarks=(f"had no passage that is marked as gold or {lacking},",))


def best_support(question: str, reference: str, passages: Sequence[Document]) -> int | None:
    """The index of the passage that clearly holds the most of what the reference says, if any.

    The question's words do not count, since a retriever brings passages that have those.
    """
    claimed = _stems(reference) - _stems(question)
    if not claimed or not passages:
        return None
    marked = (word for word in re.findall(r"\w+", reference) if word[0].isupper() or word.isdigit())
    names = claimed & _stems(" ".join(marked))
    weights = {stem: NAME_WEIGHT if stem in names else 1 for stem in claimed}
    held = [claimed & _stems(f"{passage.title} {passage.text}") for passage in passages]
    shares = [sum(weights[stem] for stem in own) / sum(weights.values()) for own in held]
    best = shares.index(max(shares))
    rival = max(shares[:best] + shares[best + 1 :], default=0)
    # A long reference is seldom in a passage's own words. Half of a short one may be a surname.
    is_telling = len(held[best]) >= 4 or (names and names <= held[best])
    is_enough = shares[best] > 1 / 2 or (shares[best] >= 1 / 3 and is_telling)
    return best if is_enough and shares[best] - rival >= LEAD else None


def _stems(text: str) -> set[str]:
    return {t[:STEM] if t.isalpha() else t for t in terms(text) if t not in COMMON_WORDS}
