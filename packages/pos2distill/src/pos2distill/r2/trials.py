"""A multi-hop task on one model: its questions by split, and its answers to them."""

from collections import Counter
from collections.abc import Callable, Iterator
from pathlib import Path

from pos2distill.r2.prompts import hop_prompt
from pos2distill.r2.questions import HopQuestion, box_questions
from pos2distill.r2.readers import read_hop_questions
from pos2distill.r2.settings import HopSweep, Placement
from posbias.errors import InputError
from posbias.files import digest
from posbias.journal import Journal
from posbias.models.encoding import PromptEncoder
from posbias.models.interface import Backend, Completion, Decoding
from posbias.models.loading import load_config, load_tokenizer
from posbias.models.remembered import generate_once
from posbias.tasks.questions import Split, split_of

GENERATED_FACTS = 12


class HopTrials:
    def __init__(self, task: HopSweep, folder: Path) -> None:
        """Answers are kept in `folder`, which must belong to this model."""
        self._task, self._journal = task, Journal(folder / "chains.jsonl")
        self._style = task.style if task.data else "boxes"
        tokenizer = load_tokenizer(task.model, task.revision)
        chat = bool(task.data and tokenizer.chat_template)
        self.encoder = PromptEncoder.for_model(
            tokenizer, load_config(task.model, task.revision), chat=chat
        )
        usual, stop = (512, ()) if task.data else (32, ("\n",))
        self.decoding = Decoding(task.max_new_tokens or usual, stop)
        self.skipped: Counter[str] = Counter()

    def questions(self, split: Split, seed: int) -> Iterator[HopQuestion]:
        task = self._task
        if not task.data:
            yield from box_questions(facts=task.items or GENERATED_FACTS, split=split, seed=seed)
            return
        path = Path(task.train_data or task.data if split == "train" else task.data)
        # A file may be sorted by the number of hops, so its first questions are no fair sample.
        for question in sorted(
            read_hop_questions(path, self.skipped), key=lambda q: digest(q.text)
        ):
            if split_of(question.text) != split or (task.placements and len(question.hops) != 2):
                continue
            elif task.items and not len(question.hops) <= task.items <= question.items:
                self.skipped[f"cannot have {task.items} documents"] += 1
            else:
                yield question.cut_to(task.items or question.items)

    def prompt(self, question: HopQuestion, placement: Placement | None) -> str:
        return hop_prompt(self._style, question, placement)

    def answer(
        self, asked: list[tuple[HopQuestion, Placement | None]], backend: Callable[[], Backend]
    ) -> list[Completion]:
        prompts = [self.prompt(*pair) for pair in asked]
        for (question, _), prompt in zip(asked, prompts, strict=True):
            try:
                self.encoder.encode(prompt, self.decoding.max_new_tokens)
            except InputError as error:
                raise InputError(f"question {question.id}: {error}; ask for fewer items") from None
        return generate_once(backend, prompts, self.decoding, self._journal, None)
