"""The task of looking a key up in a generated list."""

from collections.abc import Iterator
from itertools import islice

from posbias.tasks.questions import Question, Split
from posbias.tasks.random_pairs import key_value_lists
from posbias.tasks.settings import DEFAULT_PAIRS
from posbias.tasks.task import Task


class KeyValueLists(Task):
    kind = "kv"
    items = DEFAULT_PAIRS

    def questions_in(self, split: Split, seed: int) -> Iterator[Question]:
        form = self.settings.kv_form
        lists = key_value_lists(pairs=self.items, form=form, split=split, seed=seed)
        return islice(lists, self.settings.limit)
