"""Rehearsal, and the check of a trained model's other abilities."""

import json
from functools import partial

import numpy as np
import pytest
import torch
from torch.distributions import Categorical, kl_divergence

from posbias.models.interface import Source
from posbias.models.loading import load_model
from posbias.models.subject import Subject
from posbias.models.tiny import tiny_tokenizer
from posbias.reports.other_abilities import READ_WORDS, Abilities, OtherAbilities, other_abilities
from posbias.tasks.answers import contains_answer
from posbias.tasks.general_text import general_text
from posbias.tasks.words import words
from posbias.training import rehearsal
from posbias.training.forward import response_logits
from posbias.training.objective import Example, Objective
from posbias.training.rehearsal import Rehearsal, Rehearsing, divergences, prepare_rehearsals

SOURCE = Source(model="tiny:llama")
CPU = torch.device("cpu")


@pytest.fixture(scope="module")
def model():
    return load_model(SOURCE.model, None, CPU, "float32")


@pytest.fixture(scope="module")
def rehearsals(tmp_path_factory):
    return prepare_rehearsals(SOURCE, 6, tmp_path_factory.mktemp("work"), CPU, seed=0)


@pytest.mark.parametrize("seed", range(3))
def test_the_divergence_is_that_of_the_likeliest_tokens_and_the_rest(seed):
    start, now = torch.randn(2, 5, 30, generator=torch.Generator().manual_seed(seed))
    best = start.softmax(-1).topk(8)

    def grouped(logits):
        kept = logits.softmax(-1).gather(-1, best.indices)
        return Categorical(torch.cat([kept, 1 - kept.sum(-1, keepdim=True)], -1))

    found = divergences(Rehearsal([0], [0] * 5, best.indices, best.values), now)
    torch.testing.assert_close(found, kl_divergence(grouped(start), grouped(now)))
    assert (found <= kl_divergence(Categorical(logits=start), Categorical(logits=now))).all()


@torch.no_grad()
def test_rehearsals_cost_the_starting_model_nothing_and_leave_the_own_loss_alone(model, rehearsals):
    own = [Example([0, 5], [6, 7, 8]), Example([0], [9])]
    step = [rehearsals[0], own[0], rehearsals[1], own[1]]
    forward = partial(response_logits, model, model.get_output_embeddings())
    objective = Rehearsing(Objective(), rehearsals)
    losses = objective.losses(forward, step)
    weights = objective.weights(step, losses)
    assert losses[::2].abs().max() < 1e-3
    torch.testing.assert_close(losses[1::2], Objective().losses(forward, own))
    assert weights[1::2].tolist() == [1 / 4] * 2

    drifted = objective.losses(lambda part: [2 * logits for logits in forward(part)], step[::2])
    assert (drifted > 1).all()


def test_half_of_an_epoch_draws_from_all_rehearsals(rehearsals):
    objective, random = Rehearsing(Objective(), rehearsals), np.random.default_rng(0)
    example, place = objective.among([Example([0], [9])])
    assert objective.draw(example, random) is example
    assert len({id(objective.draw(place, random)) for _ in range(100)}) == len(rehearsals) == 6


def test_a_resumed_training_rehearses_the_same_without_loading_the_model(tmp_path, monkeypatch):
    first = prepare_rehearsals(SOURCE, 2, tmp_path, CPU, seed=0)
    monkeypatch.delattr(rehearsal, "load_model")
    again = prepare_rehearsals(SOURCE, 2, tmp_path, CPU, seed=0)
    assert [(r.prompt, r.response) for r in again] == [(r.prompt, r.response) for r in first]


def test_nothing_that_is_measured_is_rehearsed():
    rehearsed = [*general_text("rehearsed_requests"), *general_text("rehearsed_openings")]
    for line in general_text("measured_questions"):
        question, *answers = line.split(" | ")
        names = [answer for answer in answers if answer.istitle()]
        assert answers and not contains_answer("\n".join(rehearsed), [question, *names])
    for passage in general_text("measured_passages"):
        start = words(passage)[:2]
        assert not any(words(text)[:2] == start for text in rehearsed)


@torch.no_grad()
def test_perplexity_is_the_models_own_loss_and_is_measured_once(model, tmp_path, monkeypatch):
    nats, tokens, tokenizer = 0.0, 0, tiny_tokenizer()
    for passage in general_text("measured_passages"):
        ids = torch.tensor([tokenizer(passage).input_ids])
        read = len(tokenizer(" ".join(passage.split()[:READ_WORDS])).input_ids)
        labels = ids.clone()
        labels[:, :read] = -100
        nats += model(ids, labels=labels).loss.item() * (ids.shape[1] - read)
        tokens += ids.shape[1] - read

    found = other_abilities(Subject(SOURCE), Subject(Source(model="tiny:qwen2")), tmp_path)
    assert found.base.perplexity == pytest.approx(np.exp(nats / tokens), rel=1e-4)
    assert found.trained.perplexity != found.base.perplexity
    monkeypatch.delattr(Subject, "model")
    assert other_abilities(Subject(SOURCE), Subject(SOURCE), tmp_path).trained == found.base


@pytest.mark.parametrize(
    ("perplexity", "right", "harmed"),
    [(20.0, 30, False), (21.0, 29, False), (23.0, 30, True), (19.0, 15, True)],
)
def test_harm_is_a_rise_in_perplexity_or_a_loss_of_answers_beyond_noise(perplexity, right, harmed):
    def abilities(perplexity, right):
        return Abilities(perplexity, [""] * 40, [number < right for number in range(40)])

    found = OtherAbilities(abilities(20.0, 30), abilities(perplexity, right))
    assert json.loads(json.dumps(found.verdict()))["harmed"] is harmed
    assert found.words.startswith("The training harmed") is harmed
