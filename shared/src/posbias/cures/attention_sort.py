"""Reorder the items by the model's own attention (Peysakhovich and Lerer, arXiv 2310.01427).

An item's score is how much more attention the question pays to it than an empty question does, as
in in-context reranking (Chen et al., arXiv 2410.02642). Raw attention would mostly show the model's
position bias, which the empty question cancels.
"""

from copy import deepcopy
from dataclasses import replace
from functools import partial
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING, Any

from pydantic import PositiveInt

from posbias.cures.cure import Fitted
from posbias.cures.reorder import Reorder, reordered
from posbias.errors import InputError
from posbias.evaluation.sweep import Trials
from posbias.models.encoding import PromptEncoder
from posbias.models.subject import Subject
from posbias.tasks.prompts import PLACEHOLDERS, TEXT, Prompt
from posbias.tasks.task import Task

if TYPE_CHECKING:
    from torch import Tensor
    from transformers import Cache, PreTrainedModel

NO_QUESTION = "N/A"


class AttentionSort(Reorder):
    label = "Attention sort"
    needs = "model"
    effort = 2.2
    complexity = 25

    rounds: PositiveInt = 1

    def fit(self, subject: Subject, task: Task, folder: Path, seed: int) -> dict[str, Any]:
        *item_fields, asked = TEXT, *PLACEHOLDERS[task.kind]
        if task.template.rfind(asked) < max(map(task.template.rfind, item_fields)):
            raise InputError("it needs a template in which the question follows the items")
        chat = Trials(task, seed, "search", subject).encoder.chat
        return super().fit(subject, task, folder, seed) | {"chat": chat}

    def apply(self, subject: Subject, fitted: Fitted) -> Subject:
        """One loaded model both ranks and answers."""
        with replace(subject, patches=()).model() as model:
            subject = replace(subject, loaded=(model, subject.tokenizer))
        rank = partial(ranked_by_attention, model, subject.encoder(chat=fitted.result["chat"]))
        for _ in range(self.rounds):
            subject = subject.rewritten(partial(reordered, rank, fitted.result))
        return subject

    def advice(self, fitted: Fitted) -> str:
        return "Rank the items by the model's attention. " + super().advice(fitted)


def ranked_by_attention(
    model: "PreTrainedModel", encoder: PromptEncoder, prompt: Prompt
) -> list[int]:
    """The items' indices, the best first."""
    return (-item_scores(model, encoder, prompt)).argsort(stable=True).tolist()


def item_scores(model: "PreTrainedModel", encoder: PromptEncoder, prompt: Prompt) -> "Tensor":
    """[items]. The instruction and the items are read once, and each question on top of them."""
    import torch

    start, *items, tail = token_parts(encoder, prompt)
    empty_tail = token_parts(encoder, replace(prompt, question=NO_QUESTION))[-1]
    head = torch.tensor([[*start, *chain.from_iterable(items)]], device=model.device)
    with torch.inference_mode():
        cache = model.get_decoder()(input_ids=head, use_cache=True).cache
        asked = _received(model, deepcopy(cache), tail, head.shape[1])
        calibrated = (asked - _received(model, cache, empty_tail, head.shape[1])).cpu()
    by_item = calibrated[len(start) :].split([len(item) for item in items])
    return torch.stack([_without_outliers(tokens).sum() for tokens in by_item])


def token_parts(encoder: PromptEncoder, prompt: Prompt) -> list[list[int]]:
    """What stands before the items, each item with what parts it from the last, and the rest."""
    before, *items, after = prompt.parts
    opening, _, closing = encoder.render("\0").partition("\0")

    def ids(text: str, is_users: bool = True, bos: bool = False) -> list[int]:
        options = {"add_special_tokens": bos, "split_special_tokens": is_users, "verbose": False}
        return encoder.tokenizer(text, **options)["input_ids"]

    start = ids(opening, False, bos=not encoder.chat) + ids(before)
    return [start, *map(ids, items), ids(after) + ids(closing, False)]


def _received(model: "PreTrainedModel", cache: "Cache", tail: list[int], head: int) -> "Tensor":
    """[head]: the mean over the tail's tokens, summed over layers and heads."""
    import torch

    from posbias.models.attention import giving_attention_weights

    tokens = torch.tensor([tail], device=model.device)
    with giving_attention_weights(model):
        layers = model.get_decoder()(
            input_ids=tokens, cache=cache, output_attentions=True
        ).attentions
    rows = (layer[0].float().sum(dim=0).mean(dim=0) for layer in layers if layer is not None)
    # A sliding window's cache holds only the last keys.
    whole = [torch.nn.functional.pad(row, (head + len(tail) - len(row), 0)) for row in rows]
    return torch.stack([row.to(tokens.device) for row in whole]).sum(dim=0)[:head]


def _without_outliers(scores: "Tensor") -> "Tensor":
    """Less those two standard deviations below the mean. Equal scores, or a lone one, stay."""
    spread = scores.std() if len(scores) > 1 else 0
    return scores[scores > scores.mean() - 2 * spread] if spread else scores
