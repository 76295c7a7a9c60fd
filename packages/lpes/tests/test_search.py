"""The search: on a known landscape, and on a model with a planted distortion."""

from collections import Counter
from math import exp

import numpy as np
import pytest
import torch

from lpes.cure import LPES
from lpes.curves import scales_through
from lpes.search.gradient import descend
from lpes.search.race import FitnessCache, Stages
from lpes.search.run import find_range, run_search, search_curves
from lpes.search.scorer import CandidateScorer, Examples, Request, Scored, search_examples
from lpes.search.settings import Strategy
from posbias.evaluation.sweep import Sweep
from posbias.journal import Journal
from posbias.models.decoding import Decoding
from posbias.models.encoding import PromptEncoder
from posbias.models.subject import Subject
from posbias.models.tiny import tiny_model, tiny_tokenizer
from posbias.models.transformers_backend import TransformersBackend
from posbias.rope.patch import patch_rope
from posbias.tasks.prompts import Prompt
from posbias.tasks.task import Trial, open_task

TOKENIZER = tiny_tokenizer()
PEAK = np.array(scales_through([(2, 1.1), (9, 2.4), (22, 1.9), (31, 1.1)], "bezier"))
SMALL = {"examples": 3, "first_population": 4, "kept": 2, "mutants": 2, "crossovers": 1}
SWEEP = Sweep(model="tiny:llama:6", items=4)


def search_on(devices, folder):
    strategy = Strategy(**SMALL, generations=2)
    return run_search(Subject(SWEEP, devices=devices), open_task(SWEEP), strategy, folder, 0)


class Landscape:
    """Marks fall with the distance from PEAK, and each has noise of its own."""

    def __init__(self, dies_after=None):
        self.asked, self.dies_after = Counter(), dies_after

    def __call__(self, requests):
        for request in requests:
            if self.dies_after and self.asked.total() > self.dies_after:
                raise KeyboardInterrupt
            self.asked.update((request.rope_scales, n) for n in request.questions)
            noise = np.random.default_rng([int(s * 1e4) for s in request.rope_scales]).normal(
                0, 0.03, 200
            )
            height = 0.9 - 0.5 * np.abs(request.rope_scales - PEAK).mean()
            yield Scored(request, (height + noise[list(request.questions)]).tolist(), 1.0)


def search(score, folder, layers=32, seed=0, **changes):
    strategy = Strategy(**changes)
    cache = FitnessCache(score, Journal(folder / "marks.jsonl"), "", lambda count: None)
    stages = Stages.of(strategy.examples, strategy.mode)
    usable = find_range(cache, stages, strategy, layers)
    return search_curves(cache, stages, strategy, layers, usable, seed)


def test_both_modes_climb_and_the_fast_one_scores_a_fifth_at_most(tmp_path):
    asked = {}
    for mode in ("fast", "faithful"):
        score = Landscape()
        found = search(score, tmp_path / mode, mode=mode, span=(1, 2.5), start=1.5, examples=200)
        assert np.abs(found.scales - PEAK).mean() < 0.04 < np.abs(1.5 - PEAK[2:]).mean() / 2
        assert Counter(t.generation for t in found.tried) == {0: 18} | dict.fromkeys(
            range(1, 21), 20
        )
        assert found.best_by_generation() == sorted(found.best_by_generation())
        assert {y for _, y in found.tried[0].points} == {1.0}
        assert set(score.asked.values()) == {1}
        asked[mode] = score.asked.total()
    assert asked["faithful"] == 418 * 200
    assert asked["fast"] <= Stages.of(200, "fast").cost([18] + [20] * 20) < asked["faithful"] / 5


def test_a_killed_search_resumes_without_scoring_anything_again(tmp_path):
    whole, killed, resumed = Landscape(), Landscape(dies_after=200), Landscape()
    unbroken = search(whole, tmp_path / "whole", generations=4)
    with pytest.raises(KeyboardInterrupt):
        search(killed, tmp_path, generations=4)
    with (tmp_path / "marks.jsonl").open("a") as file:
        file.write('{"format": 1, "key": "cut sh')
    assert search(resumed, tmp_path, generations=4) == unbroken
    assert killed.asked + resumed.asked == whole.asked
    assert search(Landscape(), tmp_path, generations=4, repeat=1).scales != unbroken.scales


def test_no_scaling_wins_a_tie_and_a_grid_that_runs_out_ends_well(tmp_path):
    def flat(requests):
        return (Scored(request, [0.5] * (len(request.questions)), 0) for request in requests)

    found = search(flat, tmp_path, layers=4, points=2, span=(1, 1.01), generations=12)
    assert found.scales == (1, 1, 1, 1)
    assert len({str(tried.points) for tried in found.tried}) == len(found.tried) <= 11 * 11
    assert found.best_curved[2] != found.best_curved[3]


PLANTED = scales_through([(2, 1.3), (3, 1.3), (4, 0.9), (5, 0.8)], "bezier")


def distort(model, planted):
    """Turn queries and keys further, by the angle that the planted scales take away."""
    for layer, scale in zip(model.model.layers, planted, strict=True):
        now = {}

        def turn(module, args, output, now=now, scale=scale):
            angles = (
                now["position_ids"][..., None] * (1 - 1 / scale) * 1e4 ** (-torch.arange(8) / 8)
            )
            pairs = torch.complex(*output.unflatten(-1, (-1, 16)).chunk(2, -1))
            pairs = pairs * torch.exp(1j * angles)[:, :, None]
            return torch.cat([pairs.real, pairs.imag], -1).flatten(2)

        attention = layer.self_attn
        attention.register_forward_pre_hook(lambda *c, now=now: now.update(c[2]), with_kwargs=True)
        attention.q_proj.register_forward_hook(turn)
        attention.k_proj.register_forward_hook(turn)
    return model


@torch.no_grad()
def healthy_answers(count, seed):
    """Prompts whose right response is the letter that the undistorted model is sure of."""
    model, random, trials = sharp_model(), np.random.default_rng(seed), []
    prompts = ["".join(random.choice(list("abcdefgh"), 32)) for _ in range(40 * count)]
    chances = model(torch.tensor(TOKENIZER(prompts)["input_ids"])).logits[:, -1].softmax(-1)
    for prompt, row in zip(prompts, chances, strict=True):
        letter = TOKENIZER.decode(row.argmax())
        if row.max() > 0.8 and letter.isascii() and letter.isalnum() and letter not in "aA":
            trials.append([Trial("", 1, Prompt(prompt, (), template="{question}"), (letter,))])
    responses = [[trial.answers[0]] for (trial,) in trials[:count]]
    assert len(responses) == count
    return Examples(trials[:count], responses, (1.0,), False, Decoding(1), True)


def scorer_of(model, examples, mode):
    backend = TransformersBackend(model, TOKENIZER)
    return CandidateScorer(backend, lambda scales: patch_rope(model, scales=scales), examples, mode)


def sharp_model():
    """It is sure of its answers, and they come from the layers that get scaled."""
    model = tiny_model("llama:6")
    model.lm_head.weight.data *= 8
    for layer in model.model.layers[:2]:
        layer.self_attn.o_proj.weight.data *= 0.1
        layer.mlp.down_proj.weight.data *= 0.1
    return model


def test_a_planted_distortion_is_undone(tmp_path):
    model = distort(sharp_model(), PLANTED)
    scorer = scorer_of(model, healthy_answers(96, seed=0), "fast")
    scales = search(lambda requests: map(scorer, requests), tmp_path, 6, examples=96).scales

    held_out = scorer_of(model, healthy_answers(50, seed=1), "faithful")
    accuracy = {
        s: np.mean(held_out(Request(s, range(50))).by_question) for s in ((1,) * 6, PLANTED, scales)
    }
    assert accuracy[(1,) * 6] < 0.7 < 0.9 < accuracy[scales] <= accuracy[PLANTED] == 1
    assert np.abs(np.subtract(scales, PLANTED)).mean() < np.abs(np.subtract(1, PLANTED)).mean() / 2


def test_gradient_descent_undoes_a_slight_distortion():
    """From the whole of PLANTED it ends in a local minimum."""
    slight = 1 + np.subtract(PLANTED, 1) / 4
    model, encoder = distort(sharp_model(), slight), PromptEncoder(TOKENIZER, False, None)
    examples, strategy = healthy_answers(64, seed=0), Strategy(gradient_steps=128)
    scales, _ = descend(model, encoder, examples, strategy, (0.7, 1.4), 1.0, lambda _, f: f())
    assert np.abs(scales - slight).mean() < np.abs(1 - slight).mean() / 2


@torch.no_grad()
def test_fast_marks_are_the_weighted_probability_of_the_answer():
    weighted = Subject(SWEEP), open_task(SWEEP), Strategy(examples=2, weights=(1, 0, 3))
    examples, model, scales = search_examples(*weighted, 0), tiny_model("llama"), (1.0, 1.3, 0.9)
    assert [[(t.id, t.position) for t in q] for q in examples.trials][1] == [
        ("search-2", 1),
        ("search-2", 4),
    ]
    chances = []
    with patch_rope(model, scales=scales):
        for trial in examples.trials[1]:
            ids = torch.tensor(TOKENIZER(trial.prompt + trial.answers[0])["input_ids"])
            logs = model(ids[None]).logits[0, :-1].log_softmax(-1).gather(1, ids[1:, None])
            chances.append(exp(logs[-4:].sum()))
    marks = scorer_of(model, examples, "fast")(Request(scales, (1,))).by_question
    assert marks == pytest.approx([0.25 * chances[0] + 0.75 * chances[1]], rel=1e-3, abs=0)


def test_two_devices_find_what_one_does(tmp_path):
    one, two = (search_on(d, tmp_path / d) for d in ("cpu", "cpu,cpu"))
    assert one.model_dump(exclude={"device_seconds"}) == two.model_dump(exclude={"device_seconds"})


@pytest.mark.gpu
@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs CUDA")
def test_all_gpus_give_the_cpus_marks(tmp_path):
    gpus = ",".join([f"cuda:{n}" for n in range(torch.cuda.device_count())] * 2)
    cpu, gpu = (search_on(d, tmp_path / d[:3]) for d in ("cpu", gpus))
    assert gpu.tried[0].fitness == pytest.approx(cpu.tried[0].fitness, rel=1e-2, abs=0)


def test_too_many_points_are_refused():
    obstacle = LPES().obstacle(Subject(Sweep(model="tiny:llama:5")))
    assert obstacle == "4 control points need as many scaled layers; there are 3"
