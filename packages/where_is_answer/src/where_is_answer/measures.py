"""What a trained model has stored: closed-book answers, perplexity, and attention entropy."""

from collections.abc import Sequence
from functools import partial

import numpy as np
import torch
from transformers import PreTrainedModel

from posbias.journal import Journal
from posbias.models.attention import giving_attention_weights
from posbias.models.cpu import computing_on
from posbias.models.decoding import Decoding, Sampled
from posbias.models.remembered import generate_once
from posbias.models.transformers_backend import TransformersBackend
from posbias.tasks.answers import exact_match, f1, guarded_exact_match, guarded_f1
from posbias.training.forward import response_logits
from posbias.training.objective import Example, Objective, response_examples
from where_is_answer.data.corpus import PlacedQuestion
from where_is_answer.recall import Recall
from where_is_answer.samples import Wording

TOKENS_A_PASS = 1024
ENTROPY_TOKENS = 256

_as_in_the_paper = partial(Sampled, temperature=0.6, top_k=50, top_p=0.9, repetition_penalty=1.2)


def decoding_for(wording: Wording, max_new_tokens: int, sampled: bool, seed: int) -> Decoding:
    if sampled:
        return _as_in_the_paper(max_new_tokens, wording.stop, seed=seed)
    return Decoding(max_new_tokens, wording.stop)


def ask(
    model: PreTrainedModel,
    wording: Wording,
    questions: Sequence[PlacedQuestion],
    decoding: Decoding,
    journal: Journal,
    identity: object = None,
    guarded: bool = False,
) -> tuple[Recall, list[str]]:
    """With no document in the prompt. Also gives the responses.

    The scores are the paper's, which suit only English, unless they are `guarded`.
    """
    backend = TransformersBackend(model, wording.tokenizer, chat=wording.questions.chat)
    prompts = list(map(wording.prompt, questions))
    responses = []
    for done in generate_once(lambda: backend, prompts, decoding, journal, identity):
        response = done.text.strip()
        for stop in decoding.stop:
            response = response.partition(stop)[0]
        responses.append(response)
    pairs = list(zip(responses, (question.answers for question in questions), strict=True))
    matches, overlap = (guarded_exact_match, guarded_f1) if guarded else (exact_match, f1)
    recall = Recall(
        positions=[question.sentence + 1 for question in questions],
        exact_match=[100 * matches(*pair) for pair in pairs],
        f1=[round(100 * overlap(*pair), 1) for pair in pairs],
        log_likelihood=answer_likelihoods(model, wording, questions).round(2).tolist(),
    )
    return recall, responses


@torch.inference_mode()
def nats(model: PreTrainedModel, examples: Sequence[Example]) -> np.ndarray:
    """The cross-entropy of each example's whole response."""
    forward = partial(
        response_logits, model, model.get_output_embeddings(), packed_for=model.config
    )
    size = max(1, TOKENS_A_PASS // max(len(example.inputs) for example in examples))
    passes = (examples[first : first + size] for first in range(0, len(examples), size))
    objective: Objective[Example] = Objective()
    with computing_on(model.device):
        losses = [objective.losses(forward, part) for part in passes]
    return torch.cat(losses).cpu().double().numpy()


def answer_likelihoods(
    model: PreTrainedModel, wording: Wording, questions: Sequence[PlacedQuestion]
) -> np.ndarray:
    """The log-likelihood of each question's first right answer, in nats."""
    return -nats(model, response_examples(wording.questions, map(wording.pair, questions)))


def log_perplexities(model: PreTrainedModel, examples: Sequence[Example]) -> list[float]:
    """Of each example's response, as in Figure 6."""
    return (nats(model, examples) / [len(e.response) for e in examples]).round(4).tolist()


@torch.inference_mode()
def attention_entropy(
    model: PreTrainedModel, examples: Sequence[Example]
) -> dict[str, list[float]]:
    """Figure 7, by token, in nats: the mean over layers, heads and the examples so long."""
    totals, counts = np.zeros(ENTROPY_TOKENS), np.zeros(ENTROPY_TOKENS, int)
    with giving_attention_weights(model):
        for example in examples:
            ids = torch.tensor([example.inputs[:ENTROPY_TOKENS]], device=model.device)
            maps = model.get_decoder()(ids, use_cache=False, output_attentions=True).attentions
            layers = [torch.special.entr(m[0].float()).sum(-1).mean(0).cpu() for m in maps]
            totals[: ids.shape[1]] += torch.stack(layers).mean(0).numpy()
            counts[: ids.shape[1]] += 1
    seen = counts > 0
    return {"mean": (totals[seen] / counts[seen]).round(3).tolist(), "n": counts[seen].tolist()}
