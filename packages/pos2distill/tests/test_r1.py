"""R1's loss against the formula, and its training against two models and a plain loop."""

from functools import partial
from itertools import islice
from math import exp, log
from pathlib import Path

import pytest
import torch
from safetensors.torch import load_file, save_file
from transformers import AutoModelForCausalLM

from pos2distill.cure import SFT, AnchoredSFT
from pos2distill.r1.loss import Distillation, Prompted
from pos2distill.r1.prepare import prepare_r1
from pos2distill.settings import R1, R1Teaching
from pos2distill.teacher import teachers_answers
from pos2distill.training import learn
from posbias.errors import InputError
from posbias.evaluation.sweep import Sweep, Trials
from posbias.journal import Journal
from posbias.models.function_backend import FunctionBackend
from posbias.models.tiny import tiny_model, tiny_tokenizer
from posbias.models.transformers_backend import TransformersBackend
from posbias.tasks.questions import split_of
from posbias.training import checkpoints
from posbias.training.fine_tuning import training_notes
from posbias.training.recipe import Recipe

CPU, IDS = torch.device("cpu"), torch.arange(2, 60)[None]
TASK = Sweep(model="tiny:llama", items=4, max_new_tokens=3)


def plan(task=TASK, recipe=None, **changes):
    recipe = Recipe(**{"epochs": 2, "batch_size": 8, "learning_rate": 1e-3, **(recipe or {})})
    teaching = R1Teaching(questions=2, k=3, keep_wrong=True, recipe=recipe, **changes)
    return R1(task=task, teaching=teaching)


def trained(folder, taught):
    learn(taught, folder / "work", folder / "model", seed=0, device=CPU)
    assert not (folder / "work").exists()
    model = AutoModelForCausalLM.from_pretrained(folder / "model")
    return model, training_notes(folder / "model")["losses"]


def test_the_loss_is_the_mean_kl_from_teacher_to_student(tmp_path):
    save_file({"logits": torch.tensor([[0.5, 0.5], [0.9, 0.1]]).log()}, tmp_path / "t")
    example = Prompted([0], [0, 0], 2, False, tmp_path / "t")
    student = torch.tensor([[0.25, 0.75], [0.9, 0.1]]).log() + 3
    loss = Distillation(R1Teaching()).losses(lambda _: [student], [example])
    assert loss.item() == pytest.approx((0.5 * log(2) + 0.5 * log(2 / 3) + 0) / 2, abs=1e-6)


SHARE = exp(2) / (exp(2) + exp(0.5))  # of position 2, whose losses 1 and 3 have the mean 2


@pytest.mark.parametrize(
    ("changes", "expected"),
    [
        ({"normalisation": "paper"}, [0.5, SHARE / 3, 1 - SHARE, SHARE, 0.5]),
        ({}, [1, 2 * SHARE / 3 / 2, 2 * (1 - SHARE), 2 * SHARE / 2, 1]),
        ({"align": False, "anchor": 3}, [1.5, 1 / 3, 1 / 3, 1 / 3, 1.5]),
    ],
)
def test_weights_are_those_worked_out_from_the_formula(changes, expected):
    examples = [Prompted([0], [0], p, p == 1, Path()) for p in (1, 2, 5, 2, 1)]
    losses = torch.tensor([0.1, 1, 0.5, 3, 0.2])
    weights = Distillation(R1Teaching(**changes)).weights(examples, losses)
    assert weights.tolist() == pytest.approx(expected)


def test_a_batch_of_anchors_alone_or_of_zero_losses_has_finite_weights():
    for position in (1, 2):
        examples = [Prompted([0], [0], position, position == 1, Path())] * 2
        weights = Distillation(R1Teaching()).weights(examples, torch.zeros(2))
        assert weights.tolist() == [1 / position] * 2


def test_examples_come_from_the_train_split_with_the_gold_item_where_they_say(tmp_path):
    examples, _ = prepare_r1(plan(TASK.changed(items=8), teacher_position=3), tmp_path, 0, CPU)
    orders = set()
    for example in examples:
        _, pairs, asked = tiny_tokenizer().decode(example.prompt).split("\n\n")
        keys, key = [line[2:6] for line in pairs.splitlines()], asked[6:10]
        assert (keys.index(key) + 1, split_of(key)) == (example.position, "train")
        assert example.is_anchor == (example.position == 3)
        orders.add(tuple(k for k in keys if k != key))
    assert len(orders) == len(examples) == 8
    assert len({example.position for example in examples[:4]}) == 4


def test_a_teacher_that_reads_the_gold_alone_teaches_every_position(tmp_path):
    taught = plan(teacher_reads="gold")
    taught = taught.changed(teaching=taught.teaching.changed(k=4))
    examples, _ = prepare_r1(taught, tmp_path, 0, CPU)
    anchor, *rivals = examples[:5]
    _, pairs, asked = tiny_tokenizer().decode(anchor.prompt).split("\n\n")
    assert [line[2:6] for line in pairs.splitlines()] == [asked[6:10]]
    assert [example.is_anchor for example in examples[:5]] == [True, False, False, False, False]
    assert sorted(example.position for example in rivals) == [1, 2, 3, 4]
    logits = tiny_model("llama")(torch.tensor([anchor.prompt + anchor.response])).logits[0]
    stored = load_file(rivals[0].teacher)["logits"]
    assert torch.allclose(stored, logits[len(anchor.prompt) - 1 : -1], atol=1e-5)


def test_trainings_ask_the_same_teacher_once_and_another_teacher_anew(tmp_path, monkeypatch):
    asked, generate = [], TransformersBackend.generate

    def counted(self, prompts, decoding):
        asked.append(1)
        return generate(self, prompts, decoding)

    monkeypatch.setattr(TransformersBackend, "generate", counted)
    shared = tmp_path / "teachers"
    first, _ = prepare_r1(plan(), tmp_path / "a", 0, CPU, shared)
    second, _ = prepare_r1(plan(target="response"), tmp_path / "b", 0, CPU, shared)
    assert len(asked) == 1
    assert [example.response for example in first] == [example.response for example in second]
    prepare_r1(plan(TASK.changed(model="tiny:qwen2")), tmp_path / "c", 0, CPU, shared)
    assert len(asked) == 2


def test_training_equals_a_plain_loop_with_a_second_model_however_the_batch_is_split(tmp_path):
    examples, _ = prepare_r1(plan(), tmp_path / "examples", 0, CPU)
    teacher, student, expected = tiny_model("llama"), tiny_model("llama"), []
    adam = torch.optim.AdamW(student.parameters(), lr=1e-3, weight_decay=0)

    def logs(model, example):
        logits = model(torch.tensor([example.prompt + example.response])).logits[0]
        return logits[len(example.prompt) - 1 : -1].log_softmax(-1)

    for _ in range(2):
        groups = {}
        for number, example in enumerate(examples):
            p, q = logs(teacher, examples[number // 4 * 4]).detach(), logs(student, example)
            groups.setdefault(example.position, []).append((p.exp() * (p - q)).sum(-1).mean())
        loss, rivals = sum(groups.pop(1)), [torch.stack(group) for group in groups.values()]
        shares = torch.stack([group.mean() for group in rivals]).softmax(0)
        for share, group in zip(shares, rivals, strict=True):
            loss = loss + ((3 * share * group / group.max() / len(group)).detach() * group).sum()
        adam.zero_grad()
        loss.backward()
        torch.nn.utils.clip_grad_norm_(student.parameters(), 1.0)
        adam.step()
        expected.append(loss.item())

    assert not torch.allclose(student(IDS).logits, teacher(IDS).logits, atol=0.1)
    for passes in ({"micro_batch": 8}, {"micro_batch": 2, "activation_checkpointing": True}, {}):
        model, losses = trained(tmp_path / f"{len(passes)}", plan(recipe=passes))
        assert losses == pytest.approx(expected, rel=1e-3)
        assert torch.allclose(model(IDS).logits, student(IDS).logits, atol=5e-3)


@pytest.mark.parametrize(
    ("dtype", "recipe"),
    [
        ("float32", {"lora_rank": 2}),
        ("bfloat16", {"learning_rate": 1e-4}),
        ("bfloat16", {"lora_rank": 2}),
    ],
)
def test_lora_and_bfloat16_learn_and_leave_an_ordinary_folder(tmp_path, dtype, recipe):
    taught = plan(TASK.changed(dtype=dtype, items=4), {"epochs": 4, **recipe}, align=False)
    model, losses = trained(tmp_path, taught)
    stock = tiny_model("llama", dtype=dtype)
    assert losses[-1] < 0.9 * losses[0]
    assert (model.dtype, model.state_dict().keys()) == (stock.dtype, stock.state_dict().keys())
    assert not torch.equal(model(IDS).logits, stock(IDS).logits)
    assert torch.equal(model.lm_head.weight, stock.lm_head.weight) == ("lora_rank" in recipe)


@pytest.mark.parametrize("target", ["gold", "response"])
def test_sft_learns_the_gold_value_and_seqkd_the_teachers_response(tmp_path, target):
    examples, _ = prepare_r1(plan(target=target, anchor=0), tmp_path, 0, CPU)
    prompt, response = map(tiny_tokenizer().decode, (examples[0].prompt, examples[0].response))
    key = prompt.splitlines()[-2][6:10]
    assert (f'"{key}": "{response}' in prompt) == (target == "gold")
    assert len(examples) == 6
    assert not (tmp_path / "teacher").exists()


@pytest.mark.parametrize(("kind", "at_the_teachers"), [(SFT, 0), (AnchoredSFT, 2)])
def test_only_anchored_sft_trains_at_the_teachers_position(tmp_path, kind, at_the_teachers):
    taught = plan()
    taught = taught.changed(teaching=kind(teaching=taught.teaching).teaching)
    examples, _ = prepare_r1(taught, tmp_path, 0, CPU)
    positions = [example.position for example in examples]
    assert positions.count(taught.teaching.teacher_position) == at_the_teachers
    assert len(positions) == 6 + at_the_teachers and not (tmp_path / "teacher").exists()


def test_a_killed_training_resumes_to_the_same_weights(tmp_path, monkeypatch):
    def die_in_the_second(path, text):
        if path.parent.name == "checkpoint-2":
            raise KeyboardInterrupt
        path.write_text(text)

    taught = plan(recipe={"batch_size": 4, "schedule": "cosine", "steps_per_checkpoint": 1})
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(checkpoints, "write_text", die_in_the_second)
        trained(tmp_path / "killed", taught)
    (resumed, losses), (whole, same) = (trained(tmp_path / n, taught) for n in ("killed", "whole"))
    assert losses == same
    assert all(map(torch.equal, resumed.parameters(), whole.parameters()))


def test_wrong_answers_are_replaced_and_a_poor_teacher_is_refused(tmp_path):
    trials = Trials(Sweep(model="tiny:llama", items=2, limit=999), 0, "train")
    questions = list(islice(trials.questions(), 100))
    first = partial(trials.trial, position=1)

    def ask(every):
        known = {first(question).prompt: question.answers[0] for question in questions[::every]}
        teacher = FunctionBackend(lambda prompts: [known.get(p, "no") for p in prompts], 16)
        journal = Journal(tmp_path / f"{every}.jsonl")
        return teachers_answers(trials, first, lambda: teacher, journal, R1Teaching(questions=20))

    kept, counts = ask(3)
    assert [question for question, _ in kept] == questions[:60:3]
    assert counts == {"questions": 20, "questions_asked": 58}
    with pytest.raises(InputError, match="only 10 of 100 training questions"):
        ask(10)


@torch.no_grad()
def test_the_response_is_the_teachers_own_tokens_where_its_text_would_give_others(tmp_path):
    examples, _ = prepare_r1(plan(), tmp_path, 0, CPU)
    model, tokenizer, lossy = tiny_model("llama"), tiny_tokenizer(), 0
    for anchor in examples[::4]:
        logits = model(torch.tensor([anchor.prompt + anchor.response])).logits[0]
        assert logits[len(anchor.prompt) - 1 : -1].argmax(-1).tolist() == anchor.response
        lossy += tokenizer.encode(tokenizer.decode(anchor.response))[1:] != anchor.response
    assert lossy
