"""A question as its file has it, before it is cut or filled to a number of items."""

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property

from posbias.tasks.passages import holds_answer, is_within
from posbias.tasks.questions import Document, Kind, Split, gist, split_of


@dataclass(frozen=True)
class RawQuestion:
    id: str
    kind: Kind
    text: str
    answers: tuple[str, ...]
    passages: list[Document] = field(default_factory=list)  # in the file's order
    gold: list[int] = field(default_factory=list)  # indices of those; hops are in their order
    retrieved: bool = False  # the order is a retriever's
    any_gold_will_do: bool = False  # none was marked, and each holds the answer
    candidates: bool = False  # DPR's negatives are not meant to be shown all at once
    copies: int = 0  # of a gold passage, which were taken out of `passages`
    group: str = ""  # HotpotQA's type of question
    remarks: tuple[str, ...] = ()  # for the report; if there is no gold, why not

    @cached_property
    def split(self) -> Split:
        return split_of(self.text)

    @cached_property
    def gold_keys(self) -> set[int]:
        """Equal for equal gold passages. None for a key-value list, whose values may recur."""
        return {hash(gist(self.passages[n].text)) for n in self.gold if self.kind == "qa"}


def remarked(record: RawQuestion, remark: str) -> RawQuestion:
    return replace(record, remarks=(*record.remarks, remark))


def without_copies(record: RawQuestion) -> RawQuestion:
    """A second copy of the gold passage would stay put while the first moves."""
    if record.kind == "kv" or not record.gold:
        return record
    gists = [gist(passage.text) for passage in record.passages]
    golds: dict[str, int] = {}
    for number in record.gold:
        golds.setdefault(gists[number], number)
    kept = [
        number
        for number, own in enumerate(gists)
        if number in golds.values() or not any(is_within(gold, own) for gold in golds)
    ]
    return replace(
        record,
        passages=[record.passages[number] for number in kept],
        gold=list(map(kept.index, golds.values())),
        copies=record.copies + len(gists) - len(kept),
    )


def windows(passage: Document, width: int) -> list[Document]:
    """Each of `width` words. They overlap by half, so that a short answer is whole in one."""
    words = passage.text.split()
    if len(words) <= width:
        return [passage]
    last = len(words) - width
    starts = [*range(0, last, max(1, width // 2)), last]
    return [replace(passage, text=" ".join(words[start : start + width])) for start in starts]


def in_windows(
    records: Iterable[RawQuestion], width: int, counts: Counter[str]
) -> Iterator[RawQuestion]:
    """A gold passage keeps its first window that holds an answer, and any other its very first."""
    for record in records:
        kept = []
        for number, passage in enumerate(record.passages):
            cuts = windows(passage, width)
            if number in record.gold and len(cuts) > 1:
                cuts = [cut for cut in cuts if holds_answer(cut, record.answers)]
            kept += cuts[:1]
        if len(kept) == len(record.passages):
            yield replace(record, passages=kept)
        else:
            counts[f"had no answer within {width} words of a gold passage and were skipped"] += 1
