"""A file of questions, each cut or filled to one number of items, or a log as it is."""

from collections import Counter
from collections.abc import Iterator
from functools import cached_property
from itertools import islice

from posbias.errors import InputError
from posbias.tasks.bm25 import BM25
from posbias.tasks.passages import holds_answer, is_within, may_reveal
from posbias.tasks.questions import Document, FileEnd, Question, Split, gist, letters_of
from posbias.tasks.reading.fields import Columns
from posbias.tasks.reading.raw_question import RawQuestion
from posbias.tasks.reading.record_file import RecordFile, is_short
from posbias.tasks.reading.rows import RowSource
from posbias.tasks.reading.schemas import SAMPLED_RECORDS
from posbias.tasks.task import DEFAULT_PASSAGES

STRICT_CANDIDATES = 4096  # by BM25, among which distractors with no trace of an answer are sought
POOLED_PER_ITEM = 20  # the fewest passages to choose each distractor from, if the file has them
LEAST_RETRIEVED = 0.2  # the share of its records that makes a file a log
SHARED = "are test questions that share a gold passage with a training or search question"


class NothingToScore(InputError):
    """No record has both a reference and a gold passage. A log may still have questions."""


class QuestionFile:
    """Can be read again and again, and gives the same questions and distractors each time."""

    def __init__(
        self,
        records: RowSource | RecordFile,
        items: int | None = None,
        columns: Columns = (),
        passage_words: int | None = None,
        test_questions: FileEnd | None = None,
        tests_on_train_split: bool = False,
        as_retrieved: bool = False,
    ) -> None:
        """`records` is a file's path, a list of the same records as dictionaries, or either opened.

        `items` defaults to the first record's own number, or ten if it has none. Without it, a
        log's records keep their own passages, and `items` is the number that the longest have.

        `test_questions` take the place of the test split, and are left out of the other two.

        `as_retrieved` tests a log as it is: also its records with gold in every place, and,
        without `items`, none is filled.
        """
        self._file = records if isinstance(records, RecordFile) else RecordFile(records, columns)
        self.name = self._file.name
        self._passage_words = passage_words
        self._test_questions = test_questions
        self._tests_on_train_split = tests_on_train_split
        self._changes: Counter[str] = Counter()
        # Of the last reading of the test split: the gold of each question, and of those between.
        self._tested_gold: list[set[int]] = []
        self._other_gold: set[int] = set()
        self._lengths: set[int] = set()  # of the questions last read
        early = list(islice(self._file.read(self._changes), SAMPLED_RECORDS))
        if not early:
            cause = " ".join(["holds no question with a gold passage.", *self.notes()])
            raise NothingToScore(f"{self.name}: {cause}")
        first = early[0]
        self.kind = first.kind
        # A record whose gold the retriever missed looks like one of a file of questions.
        self.is_log = sum(record.retrieved for record in early) >= LEAST_RETRIEVED * len(early)
        self._as_retrieved = as_retrieved and self.is_log
        self.is_tested_as_logged = self._as_retrieved and not items
        longest = 0
        if self.is_log and not items:
            longest = max(len(record.passages) for record in early if record.retrieved)
        self.keeps_lengths = longest > 1  # with one passage to a record, no order exists
        self.items = items or (longest if self.keeps_lengths else DEFAULT_PASSAGES)
        listed = len(first.passages)
        if not items and not self.is_log and not first.candidates and listed > len(first.gold):
            self.items = listed
            if first.copies:  # others take their place, if there are any
                self.items += len(self._fillers(first, first.passages, first.copies))
        self._changes.clear()

    def __iter__(self) -> Iterator[Question]:
        return self.of_split(None)

    def of_split(self, split: Split | None) -> Iterator[Question]:
        """For the test split, `notes` also counts the gold passages that a cure may have seen."""
        self._changes.clear()
        self._tested_gold.clear()
        self._other_gold.clear()
        self._lengths.clear()
        is_test = split in (None, "test")
        fewest_distractors = 0 if is_test and self._as_retrieved else 1
        end = self._test_questions if split == "test" else None
        for record in self._file.read(self._changes, end):
            if record.kind != self.kind:
                raise InputError(f"{self.name}, record {record.id}: not of the first one's kind")
            if split and self._split_of(record) != split:
                if split == "test":
                    self._other_gold |= record.gold_keys
                continue
            gold = record.gold
            items = self.items
            if self.keeps_lengths or (is_test and self.is_tested_as_logged):
                items = sum(map(self._is_short, record.passages))
            elif record.any_gold_will_do:  # as if the retriever had returned only so many
                gold = [number for number in gold if number < items] or gold[:1]
            if self.is_log and not record.retrieved:
                self._changes["had no gold among the retrieved passages and were skipped"] += 1
            elif not all(self._is_short(record.passages[number]) for number in gold):
                self._changes[f"had over {self._passage_words} words of gold and were skipped"] += 1
            elif items - len(gold) < fewest_distractors:
                self._changes["had gold in every place and were skipped"] += 1
            else:
                if split == "test":
                    self._tested_gold.append(record.gold_keys)
                self._lengths.add(items)
                yield self._question(record, gold, items)

    def notes(self) -> list[str]:
        """What the last reading had to change, or found."""
        shared = sum(
            not (gold.isdisjoint(self._other_gold) and gold.isdisjoint(self._other_gold_in_head))
            for gold in self._tested_gold
        )
        counts = self._changes + Counter({SHARED: shared})
        notes = [f"{count} of the records read {what}." for what, count in counts.items()]
        if any(length != self.items for length in self._lengths) and self.keeps_lengths:
            notes.append(
                f"Each record keeps its own passages, from {min(self._lengths)} to "
                f"{max(self._lengths)}. Positions are relative: 1 is a record's first place, "
                f"and {self.items} its last."
            )
        return notes

    def _question(self, record: RawQuestion, gold: list[int], items: int) -> Question:
        passages = record.passages
        wanted = items - len(gold)
        own = [n for n, p in enumerate(passages) if n not in record.gold and self._is_short(p)]
        if len(own) > wanted:
            self._changes[f"had more than {self.items} items; the first were used"] += 1
        distractors = [passages[number] for number in own[:wanted]]
        if record.kind == "qa":
            if any(holds_answer(distractor, record.answers) for distractor in distractors):
                self._changes["had distractors that hold the answer, which were kept"] += 1
            if len(distractors) < wanted:
                self._changes["got distractors from other questions' passages, by BM25"] += 1
                distractors += self._fillers(record, distractors, wanted - len(distractors))
        if len(distractors) < wanted:
            raise InputError(
                f"{self.name}, record {record.id}: {self.items} items need {wanted} distractors, "
                f"and the file offers {len(distractors)}; ask for fewer items"
            )
        if len(gold) > 1 and not record.any_gold_will_do:
            self._changes["had several gold passages"] += 1
        if self.is_log and not self.keeps_lengths and max(gold) >= items:
            moved = f"had gold below rank {self.items}, which flatters the retriever's order: it"
            self._changes[f"{moved} was moved up into the first {self.items}"] += 1
        first, *more = (passages[number] for number in gold)
        order = sorted([*gold, *own[:wanted]])
        return Question(
            *(record.id, record.kind, record.text, record.answers),
            gold=first,
            distractors=tuple(distractors),
            more_gold=tuple(more),
            ranks=tuple(order.index(number) + 1 for number in gold) if self.is_log else None,
        )

    def _fillers(self, record: RawQuestion, own: list[Document], wanted: int) -> list[Document]:
        """Nearly every passage has an answer such as `S` inside a word. Then only words count."""
        passages, index = self._pool
        golds = [gist(record.passages[number].text) for number in record.gold]
        taken = {document.text for document in own}
        fillers = []
        for reveals, most in ((may_reveal, STRICT_CANDIDATES), (holds_answer, None)):
            for number, _ in islice(index.ranking(record.text), most):
                passage = passages[number]
                if passage.text in taken or reveals(passage, record.answers):
                    continue
                text = gist(passage.text)
                if not any(is_within(gold, text) for gold in golds):
                    taken.add(passage.text)
                    fillers.append(passage)
                    if len(fillers) == wanted:
                        return fillers
        return fillers

    def _split_of(self, record: RawQuestion) -> Split | None:
        if not self._test_questions:
            is_joined = self._tests_on_train_split and record.split == "train"
            return "test" if is_joined else record.split
        if letters_of(record.text) in self._tested_letters:
            return "test"
        # Another file may be tested on this question by its hash, so nothing learns from it.
        return None if record.split == "test" else record.split

    def _is_short(self, passage: Document) -> bool:
        return is_short(passage, self._passage_words)

    @cached_property
    def _other_gold_in_head(self) -> set[int]:
        others = (r for r in self._file.head() if self._split_of(r) in ("train", "search"))
        return {key for record in others for key in record.gold_keys}

    @cached_property
    def _tested_letters(self) -> set[str]:
        return {letters_of(record.text) for record in self._file.read(end=self._test_questions)}

    @cached_property
    def _pool(self) -> tuple[list[Document], BM25]:
        return self._file.pool(self._passage_words, POOLED_PER_ITEM * self.items)
