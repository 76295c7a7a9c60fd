"""Rank the items with a cross-encoder, keep the best, and put them where this model does best."""

from collections.abc import Callable
from dataclasses import replace
from functools import cache, lru_cache, partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from pydantic import Field

from posbias.cures.cure import Fitted
from posbias.cures.ranking import TRUSTS_ORDER
from posbias.cures.reorder import Reorder
from posbias.cures.top_k import TopK
from posbias.errors import InputError
from posbias.evaluation.sweep import Sweep
from posbias.evaluation.work import Work
from posbias.models.identity import check_reachable, check_weights, model_fingerprint
from posbias.models.subject import Subject
from posbias.tasks.prompts import Prompt
from posbias.tasks.task import Task

if TYPE_CHECKING:
    import torch


PAIRS_A_PASS = 16
REMEMBERED_QUESTIONS = 256  # a question comes again at each position, and for each k


class Rerank(Reorder):
    """`top-k` and then `reorder`, both by the cross-encoder's ranking."""

    complexity = 6

    # A name on the Hub, or a folder.
    ranker: str = Field(default="cross-encoder/ms-marco-MiniLM-L6-v2", min_length=1)

    def check_model(self, subject: Subject) -> None:
        try:
            check_reachable(self.ranker)
            check_weights(self.ranker, None)
        except InputError as error:
            raise InputError(f"it needs its ranker, {error}") from None

    def fit(self, subject: Subject, task: Task, folder: Path, seed: int) -> dict[str, Any]:
        name = str(Path(self.ranker).resolve()) if Path(self.ranker).is_dir() else self.ranker
        fingerprint = model_fingerprint(name, None)
        folder /= fingerprint  # stored answers do not know what ranked their items
        ranked = _ranked_by(name, fingerprint, subject)
        top = TopK(examples=self.examples).fit(ranked, task, folder / "top-k", seed)
        # The curve is the model's own, on as many items as stay, so no ranker moves the gold item.
        kept = subject.rewritten(lambda prompt: replace(prompt, items=prompt.items[: top["k"]]))
        curve = super().fit(kept, task, folder / "reorder", seed)
        found = {"k": top["k"], "accuracy_by_k": top["accuracy"], TRUSTS_ORDER: True}
        return curve | found | {"ranker": name, "fingerprint": fingerprint}

    def apply(self, subject: Subject, fitted: Fitted) -> Subject:
        ranked = _ranked_by(fitted.result["ranker"], fitted.result["fingerprint"], subject)
        return super().apply(TopK().apply(ranked, fitted), fitted)

    def advice(self, fitted: Fitted) -> str:
        keep = f"Rank the items with {self.ranker}, and keep the best {fitted.result['k']}."
        return f"{keep} {super().advice(fitted)}".strip()

    def work(self, sweep: Sweep) -> Work:
        order = super().work(sweep)
        top = TopK(examples=self.examples).work(sweep)
        return replace(order, read=order.read + top.read, generated=order.generated + top.generated)


class CrossEncoder:
    """A classifier of a question and a passage together, whose logit says how well they fit."""

    def __init__(self, name: str, revision: str | None, device: "torch.device") -> None:
        from posbias.models.loading import load_classifier, load_tokenizer

        self._model = load_classifier(name, revision, device)
        if self._model.config.num_labels != 1:
            raise InputError(f"{name}: is no cross-encoder with one score for a passage")
        self._tokenizer = load_tokenizer(name, revision)
        # RoBERTa's table has two positions more than it can read, and its tokenizer knows that.
        positions = self._model.config.max_position_embeddings
        self._longest = min(self._tokenizer.model_max_length, positions)
        self.scores = lru_cache(REMEMBERED_QUESTIONS)(self._scores)

    def _scores(self, question: str, passages: frozenset[str]) -> dict[str, float]:
        """A pair that is too long is cut. Batches and their rounding do not follow the order."""
        import torch

        ordered = sorted(passages, key=lambda passage: (len(passage), passage))
        scores: list[float] = []
        for start in range(0, len(ordered), PAIRS_A_PASS):
            batch = ordered[start : start + PAIRS_A_PASS]
            inputs = self._tokenizer(
                [question] * len(batch),
                batch,
                padding=True,
                truncation=True,
                max_length=self._longest,
                split_special_tokens=True,
                return_tensors="pt",
            )
            with torch.inference_mode():
                scores += self._model(**inputs.to(self._model.device)).logits[:, 0].tolist()
        return dict(zip(ordered, scores, strict=True))


def _ranked_by(name: str, fingerprint: str, subject: Subject) -> Subject:
    """`fingerprint` is a commit of the Hub, or the hash of a folder's files."""
    revision = None if Path(name).is_dir() else fingerprint
    is_gone = Path(name).is_absolute() and not Path(name).is_dir()
    if is_gone or model_fingerprint(name, revision) != fingerprint:
        raise InputError(f"{name}: no longer holds the ranker that the cure was fitted with")
    encoder = cache(lambda: CrossEncoder(name, revision, subject.device))  # at the first prompt
    return subject.rewritten(partial(_best_first, encoder))


def _best_first(encoder: Callable[[], CrossEncoder], prompt: Prompt) -> Prompt:
    passages = {item: f"{item.title} {item.text}".strip() for item in prompt.items}
    scores = encoder().scores(prompt.question, frozenset(passages.values()))
    items = sorted(prompt.items, key=lambda item: -scores[passages[item]])
    return replace(prompt, items=tuple(items), is_ranked=True)
