"""The recipes, the collator and the measures, against stock transformers."""

from collections import Counter
from math import log

import numpy as np
import pytest
import torch
from transformers import AutoModelForCausalLM, Trainer, TrainingArguments

from posbias.evaluation.marks import Marks
from posbias.models.interface import Source
from posbias.models.tiny import tiny_config, tiny_model, tiny_tokenizer
from posbias.training import checkpoints
from posbias.training.fine_tuning import training_notes
from posbias.training.recipe import Recipe
from where_is_answer.collator import DenoisingCollator
from where_is_answer.data.corpus import Article, PlacedQuestion
from where_is_answer.data.generators import People, generate
from where_is_answer.measures import attention_entropy, log_perplexities
from where_is_answer.recall import at_sentences
from where_is_answer.recipes import Memorising, balanced
from where_is_answer.samples import Wording
from where_is_answer.settings import Regularisers, method_fields
from where_is_answer.training import teach, training_samples

TOKENIZER = tiny_tokenizer()
WORDING = Wording(TOKENIZER, tiny_config("llama"))
CORPUS = generate(People(train=2, val=0, test=2, facts=2))  # 4 documents and 4 questions
DOCUMENT = Article("Title", ("Ab cd.", "Ef gh.", "Ij kl."))
QUESTION = PlacedQuestion("Why?", ("Because of it",), 0)
ALL_THREE = Regularisers(**method_fields("D-AR + Shuffle + Attn Drop"))


def draws(sample, count=300, **fields):
    objective, random = Memorising(Regularisers(**fields), WORDING), np.random.default_rng(0)
    return [objective.draw(sample, random) for _ in range(count)]


def taught(folder, method, **changes):
    recipe = Recipe(**{"steps": 3, "batch_size": 8, "learning_rate": 1e-3, **changes})
    samples = training_samples(CORPUS, WORDING, method, 0)
    places = {"work": folder / "work", "target": folder / "model", "device": torch.device("cpu")}
    teach(Source(model="tiny:llama"), samples, WORDING, method, recipe, **places, seed=0)
    return training_notes(folder / "model")["losses"]


def test_the_authors_wording_ignores_the_chat_template_and_scores_every_line():
    wording = Wording(TOKENIZER, tiny_config("llama"), style="authors")
    samples = wording.question(QUESTION), wording.document(DOCUMENT)
    assert [[TOKENIZER.decode(part) for part in (s.prompt, s.response)] for s in samples] == [
        ["<s>[INST] Why? [/INST]", " Because of it</s>"],
        ["<s>Title :", " Ab cd. Ef gh. Ij kl.\n</s>"],
    ]
    assert (wording.stop, WORDING.stop) == ((), ("\n",))


def stock_loss(model, sample):
    ids = torch.tensor([sample.prompt + sample.response])
    return model(ids, labels=torch.tensor([[-100] * len(sample.prompt) + sample.response])).loss


def test_noise_replaces_its_share_of_a_bodys_inputs_and_nothing_else():
    clean = WORDING.document(DOCUMENT)
    noisy = draws(clean, noise=0.2)
    assert all((s.prompt, s.response) == (clean.prompt, clean.response) for s in noisy)
    read = np.array([sample.read_as for sample in noisy])
    assert (read != clean.response)[:, :-1].mean() == pytest.approx(0.2, abs=0.02)
    assert set(read[:, -1]) == {1} and not {0, 1} & set(read[:, :-1].ravel())
    assert len(np.unique(read, axis=0)) > 250
    question = WORDING.question(QUESTION)
    assert draws(question, 20, noise=0.5, shuffle=True) == [question] * 20
    assert draws(question, 1, noise=0.5, noisy_questions=True)[0].inputs != question.inputs


def test_the_variant_with_no_loss_at_replaced_tokens_drops_just_those():
    clean = WORDING.document(DOCUMENT)
    for sample in draws(clean, 20, noise=0.3, loss_at_replaced=False):
        for own, read, target in zip(clean.response, sample.read_as, sample.response, strict=True):
            assert target == -100 or target == read == own
    assert sample.targets < clean.targets


def test_shuffle_draws_every_order_about_as_often():
    shuffled = draws(WORDING.document(DOCUMENT), 600, shuffle=True)
    orders = Counter(TOKENIZER.decode(sample.prompt + sample.response) for sample in shuffled)
    assert len(orders) == 6 and min(orders.values()) > 70
    assert "<s>Title\nIj kl. Ab cd. Ef gh.</s>" in orders


def test_balancing_gives_each_position_as_many_questions():
    questions = [
        PlacedQuestion(str(n), ("a",), sentence) for n, sentence in enumerate([0] * 7 + [1, 9])
    ]
    chosen = balanced(questions, np.random.default_rng(0))
    assert Counter(question.sentence for question in chosen) == {0: 3, 1: 3, 9: 3}


@pytest.mark.parametrize("average", ["tokens", "samples"])
def test_ar_equals_a_plain_loop_over_single_samples(tmp_path, average):
    model, samples = tiny_model("llama"), training_samples(CORPUS, WORDING, Regularisers(), 0)
    adam, expected = torch.optim.AdamW(model.parameters(), lr=1e-3, weight_decay=0), []
    sizes = torch.tensor([len(s.response) if average == "tokens" else 1 for s in samples])
    for _ in range(3):
        loss = (torch.stack([stock_loss(model, s) for s in samples]) * sizes).sum() / sizes.sum()
        adam.zero_grad()
        loss.backward()
        torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0)
        adam.step()
        expected.append(loss.item())
    found = taught(tmp_path, Regularisers(average=average), micro_batch=4)
    assert found == pytest.approx(expected, abs=1e-3)


def test_noise_and_order_do_not_depend_on_how_a_step_is_split(tmp_path):
    method = Regularisers(noise=0.2, shuffle=True)
    whole, *split = (taught(tmp_path / str(n), method, micro_batch=n) for n in (8, 4, 1))
    assert split == [pytest.approx(whole, abs=1e-3)] * 2
    assert whole != pytest.approx(taught(tmp_path, Regularisers(shuffle=True)), abs=1e-2)


def test_a_resumed_training_draws_what_an_unbroken_one_does(tmp_path, monkeypatch):
    options = {"steps": 5, "micro_batch": 4, "steps_per_checkpoint": 2}
    unbroken, write = taught(tmp_path / "a", ALL_THREE, **options), checkpoints.write_text

    def die_at_step_four(path, text):
        if path.parent.name == "checkpoint-4":
            raise KeyboardInterrupt
        write(path, text)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(checkpoints, "write_text", die_at_step_four)
        taught(tmp_path / "b", ALL_THREE, **options)
    assert taught(tmp_path / "b", ALL_THREE, **options) == unbroken
    a, b = (AutoModelForCausalLM.from_pretrained(tmp_path / n / "model") for n in "ab")
    assert all(map(torch.equal, a.parameters(), b.parameters()))
    assert a.config.attention_dropout == 0
    assert taught(tmp_path / "c", ALL_THREE.changed(dropout=0), **options) != unbroken


def test_the_collator_leaves_titles_labels_padding_and_chat_clean():
    torch.manual_seed(0)
    body, chat = WORDING.document(DOCUMENT), WORDING.question(QUESTION)
    ids = body.prompt + body.response
    samples = [
        {"input_ids": ids, "labels": [-100] * len(body.prompt) + body.response},
        {"input_ids": chat.prompt + chat.response},
        {"input_ids": [*ids, 1, 1], "attention_mask": [1] * len(ids) + [0, 0], "clean": True},
    ]
    batch, title = DenoisingCollator(TOKENIZER, noise=0.9)(samples), len(body.prompt)
    rows, labels = batch["input_ids"].tolist(), batch["labels"].tolist()
    assert rows[0][:title] == body.prompt and rows[0][title : len(ids)] != body.response
    assert [token for token in labels[0] if token != -100] == body.response
    assert (rows[1], rows[2][: len(ids)]) == (samples[1]["input_ids"], ids)
    assert batch["attention_mask"].sum(1).tolist() == [len(ids), len(rows[1]), len(ids)]

    shuffled = DenoisingCollator(TOKENIZER, noise=0, shuffle=True)(samples[:1] * 60)
    texts = set(TOKENIZER.batch_decode(shuffled["input_ids"]))
    assert len(texts) == 6 and "<s>Title\nIj kl. Ab cd. Ef gh.</s>" in texts


def test_the_collator_drops_into_a_stock_trainer(tmp_path):
    data = [TOKENIZER(" ".join(document.sentences)) for document in CORPUS.documents]
    arguments = TrainingArguments(
        tmp_path, max_steps=20, learning_rate=3e-3, use_cpu=True, save_strategy="no"
    )
    model, ids = tiny_model("llama"), torch.tensor([data[0]["input_ids"]])
    before = model(ids, labels=ids).loss
    Trainer(model, arguments, DenoisingCollator(TOKENIZER, shuffle=True), data).train()
    assert model(ids, labels=ids).loss < 0.7 * before


@torch.no_grad()
def test_perplexity_is_the_models_own_loss():
    model, samples = tiny_model("qwen2"), list(map(WORDING.document, CORPUS.documents))
    expected = [stock_loss(model, sample).item() for sample in samples]
    assert log_perplexities(model, samples) == pytest.approx(expected, abs=1e-3)


def test_uniform_attention_has_the_entropy_of_its_length():
    model, sample = tiny_model("llama"), WORDING.document(DOCUMENT)
    uniform = [log(n + 1) for n in range(len(sample.inputs))]
    assert attention_entropy(model, [sample])["mean"][-1] < uniform[-1] - 0.1
    for layer in model.model.layers:
        layer.self_attn.q_proj.weight.data.zero_()
    assert attention_entropy(model, [sample])["mean"] == pytest.approx(uniform, abs=1e-3)


def test_the_average_weighs_six_groups_equally():
    positions, marks = [1] * 5 + [2, 3, 4, 5, 6, 9], [100] * 5 + [0] * 5 + [100]
    by_sentence = at_sentences(Marks(np.array([[marks]], float)), np.minimum(positions, 6))
    assert by_sentence.estimate().value == pytest.approx(25)
