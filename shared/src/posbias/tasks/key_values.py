"""The task of looking a key up in a generated list."""

from collections.abc import Iterator
from itertools import count, islice
from random import Random
from uuid import UUID

from posbias.errors import InputError
from posbias.tasks.questions import Document, Question, Split, split_of
from posbias.tasks.task import DEFAULT_PAIRS, KeyValueForm, Task

# Keys and values all differ, and there are only 65,536 short ones.
MOST_SHORT_PAIRS = 16_384


class KeyValueLists(Task):
    kind = "kv"
    items = DEFAULT_PAIRS

    def questions_in(self, split: Split, seed: int) -> Iterator[Question]:
        form = self.settings.kv_form
        lists = key_value_lists(pairs=self.items, form=form, split=split, seed=seed)
        return islice(lists, self.settings.limit)


def key_value_lists(
    *, pairs: int, form: KeyValueForm, split: Split, seed: int
) -> Iterator[Question]:
    """An endless series. `short` keys and values have four hex digits, for small models."""
    if form == "short" and pairs > MOST_SHORT_PAIRS:
        raise InputError(f"short key-value lists have at most {MOST_SHORT_PAIRS} pairs")
    for number in count(1):
        random = Random(f"{seed}/{split}/{number}")
        key = _word(random, form)
        while split_of(key) != split:
            key = _word(random, form)
        words = {key: None}  # a set that keeps its order
        while len(words) < 2 * pairs:
            words[_word(random, form)] = None
        keys, values = list(words)[::2], list(words)[1::2]
        gold, *others = map(Document, values, keys)
        yield Question(f"{split}-{number}", "kv", key, (gold.text,), gold, tuple(others))


def _word(random: Random, form: KeyValueForm) -> str:
    if form == "short":
        return f"{random.getrandbits(16):04x}"
    return str(UUID(int=random.getrandbits(128), version=4))
