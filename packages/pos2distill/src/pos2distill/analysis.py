"""Why positions differ: by token, by document, and by the perplexity of fixed responses."""

from itertools import pairwise
from math import exp

import torch
from torch.nn.functional import cross_entropy
from transformers import PreTrainedModel

from pos2distill.r1.loss import token_divergences
from posbias.evaluation.sweep import Trials
from posbias.models.attention import last_attention
from posbias.models.encoding import shared_length
from posbias.tasks.questions import Question
from posbias.training.forward import response_logits
from posbias.training.objective import Example

TOP_TOKENS = 5


@torch.no_grad()
def divergence_by_token(
    model: PreTrainedModel,
    trials: Trials,
    question: Question,
    response: list[int],
    bad_position: int,
) -> dict[str, object]:
    """Table 9 and Figure 8: the KL between the first and a bad position, at each token.

    Also both top logits where it is largest.
    """
    prompts = (trials.trial(question, position).prompt for position in (1, bad_position))
    examples = [Example(trials.encoder.encode(prompt), response) for prompt in prompts]
    good, bad = response_logits(model, model.get_output_embeddings(), examples)
    divergences = token_divergences(good, bad)
    token = int(divergences.argmax())
    tops = (logits[token].topk(TOP_TOKENS).indices.tolist() for logits in (good, bad))
    shown = dict.fromkeys(index for top in tops for index in top)
    return {
        "kl": divergences.tolist(),
        "token": token + 1,
        "logits": [
            {"token": trials.encoder.tokenizer.decode([index])}
            | {"first": good[token, index].item(), "bad": bad[token, index].item()}
            for index in shown
        ],
    }


def attention_by_item(
    model: PreTrainedModel, trials: Trials, question: Question, position: int
) -> list[float]:
    """Figure 7: each item's share of the last token's attention to all items."""
    prompt, encoder = trials.trial(question, position).prompt, trials.encoder
    ids, end = encoder.encode(prompt), 0
    edges: list[int] = []
    for document in question.documents(position):
        start = prompt.index(document.title or document.text, end)
        end = prompt.index(document.text, start) + len(document.text)
        edges += [end] if edges else [start, end]
    tokens = [shared_length(encoder.encode(prompt[:edge]), ids) for edge in edges]
    attention = last_attention(model, ids)
    shares = torch.stack([attention[first:stop].sum() for first, stop in pairwise(tokens)])
    return (shares / shares.sum()).tolist()


@torch.no_grad()
def perplexity(model: PreTrainedModel, example: Example) -> float:
    """Figure 9: the perplexity of a response."""
    (logits,) = response_logits(model, model.get_output_embeddings(), [example])
    return exp(cross_entropy(logits, torch.tensor(example.response, device=logits.device)))
