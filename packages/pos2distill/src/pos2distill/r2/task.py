"""Multi-hop questions as a task, whose positions are placements of the hops."""

from collections import Counter
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import Self

from pos2distill.r2.prompts import hop_prompt, is_right
from pos2distill.r2.questions import box_questions, cut_to, placed
from pos2distill.r2.readers import read_hop_questions
from pos2distill.r2.settings import HopSettings
from posbias.files import digest
from posbias.models.subject import Subject
from posbias.tasks.questions import Question, Split, split_of
from posbias.tasks.task import Task, Trial

GENERATED_FACTS = 12


class MultiHop(Task):
    """Position n is the nth of the placements. If there are none, 1 is the data's own order."""

    settings: HopSettings
    is_right = staticmethod(lambda trial, chain: is_right(trial.answers, chain))

    def __init__(self, settings: HopSettings) -> None:
        budget = settings.max_new_tokens or (512 if settings.data else 32)
        super().__init__(settings.changed(max_new_tokens=budget))
        self.positions = list(range(1, len(settings.placement_names) + 1))
        self.stop = () if settings.data else ("\n",)  # a chain of thought takes several lines
        self.template = ""  # `hop_prompt` has them
        self.skipped: Counter[str] = Counter()  # in the last pass, by the reason
        self.groups: list[str] = []  # of the last pass's questions, such as "3-hop" or "bridge"

    @classmethod
    def for_subject(cls, settings: HopSettings, subject: Subject) -> Self:
        """A file's questions go into the chat template, if there is one. Generated ones do not."""
        chat = bool(settings.data and subject.tokenizer.chat_template)
        return cls(HopSettings.part_of(settings).changed(chat=chat))

    def questions_in(self, split: Split, seed: int) -> Iterator[Question]:
        self.skipped = Counter()
        self.groups = []
        if self.settings.data:
            found = self._of_file(self.settings.data, split)
        else:
            facts = self.settings.items or GENERATED_FACTS
            found = ((q, "2-hop") for q in box_questions(facts=facts, split=split, seed=seed))
        for question, group in islice(found, self.settings.limit):
            self.groups.append(group)
            yield question

    def trial(self, question: Question, position: int) -> Trial:
        if self.settings.placements:
            question = placed(question, self.settings.placements[position - 1])
        style = self.settings.style if self.settings.data else "boxes"
        prompt = hop_prompt(style, question)
        return Trial(question.id, position, prompt, question.answers, self.is_right)

    def _of_file(self, data: str, split: Split) -> Iterator[tuple[Question, str]]:
        settings = self.settings
        path = Path(settings.train_data or data if split == "train" else data)
        # A file may be sorted by the number of hops, so its first questions are no fair sample.
        read = sorted(read_hop_questions(path, self.skipped), key=lambda pair: digest(pair[0].text))
        for question, group in read:
            hops = len(question.golds)
            if split_of(question.text) != split or (settings.placements and hops != 2):
                continue
            if settings.items and not hops <= settings.items <= question.items:
                self.skipped[f"cannot have {settings.items} documents"] += 1
            else:
                yield cut_to(question, settings.items or question.items), group
