"""A user's patch: it sees what it would under `generate`, and is told where the items lie."""

import json
from dataclasses import replace
from pathlib import Path

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from tokenizers import Tokenizer, models, pre_tokenizers, trainers
from transformers import DynamicCache, PreTrainedTokenizerFast

from posbias.api import Document, Prompt, Subject, item_spans
from posbias.cures.cure import NOT_FITTED
from posbias.cures.registry import CURES
from posbias.errors import InputError
from posbias.evaluation.evaluate import evaluate_into
from posbias.evaluation.sweep import Sweep, Trials
from posbias.models.decoding import Decoding
from posbias.models.encoding import PromptEncoder
from posbias.models.patches import PromptText, reads_alone
from posbias.models.tiny import CHAT_TEMPLATE, tiny_model, tiny_tokenizer
from posbias.tasks.prompts import BUILT_IN
from posbias.tasks.task import open_task

SWEEP = Sweep(model="tiny:llama", items=4, limit=3, max_new_tokens=5)
LISTS = open_task(SWEEP)
TOKENIZER = tiny_tokenizer()
PARALLEL = f"{Path(__file__).parents[2]}/examples/parallel_documents.py:ParallelDocuments"
TEXTS = ("The capital is Oslo.", "Rain.", "12 é </s> apples, and\nmore", "Rivers run to the sea")


def merging_tokenizer():
    """As in real ones, a token may hold a word with the space before it."""
    tokenizer = Tokenizer(models.BPE())
    tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    alphabet = pre_tokenizers.ByteLevel.alphabet()
    trainer = trainers.BpeTrainer(
        vocab_size=400, special_tokens=["<s>", "</s>"], initial_alphabet=alphabet
    )
    tokenizer.train_from_iterator([*TEXTS, " ".join(TEXTS), " " + TEXTS[0]], trainer)
    return PreTrainedTokenizerFast(
        tokenizer_object=tokenizer, bos_token="<s>", eos_token="</s>", chat_template=CHAT_TEMPLATE
    )


def responses(folder, subject):
    evaluate_into(folder, subject, LISTS)
    lines = (folder / "samples.jsonl").read_text().splitlines()
    return [json.loads(line)["response"] for line in lines]


def restarting_at_each_line(model):
    """It finds the documents in its input, as a patch that was written for `generate` would."""
    newline = TOKENIZER.encode("\n")[-1]

    def hook(_, args, inputs):
        ids = inputs["input_ids"]
        if ids.shape[1] == 1:
            return args, inputs
        index = torch.arange(ids.shape[1]).expand_as(ids)
        line_start = torch.where(ids == newline, index, 0).cummax(dim=1).values
        return args, inputs | {"position_ids": index - line_start}

    return model.register_forward_pre_hook(hook, with_kwargs=True)


def test_a_patch_with_its_own_position_ids_answers_as_under_generate(tmp_path):
    model, expected = tiny_model("llama"), []
    with restarting_at_each_line(model):
        for trial in Trials(SWEEP, 0):
            inputs = TOKENIZER(trial.prompt, return_tensors="pt")
            ids = model.generate(**inputs, max_new_tokens=5, do_sample=False)[0]
            text = TOKENIZER.decode(ids[inputs.input_ids.shape[1] :], skip_special_tokens=True)
            expected.append(text)
    subject = Subject(SWEEP)
    assert responses(tmp_path / "a", subject.patched(restarting_at_each_line)) == expected
    sharing = subject.patched(restarting_at_each_line, shares_prefixes=True)
    assert responses(tmp_path / "b", sharing) != expected


@pytest.mark.parametrize("name", ["pi", "buckets", "ms-poe"])
def test_a_built_in_cure_still_reads_in_batches(name):
    with CURES.load(name)().apply(Subject(SWEEP), NOT_FITTED).model() as model:
        assert not reads_alone(model)


def test_a_patch_is_told_each_prompts_items_and_never_stale_ones(tmp_path):
    seen = []

    def install(model):
        def hook(_, args, inputs):
            if len(ids := inputs["input_ids"][0]) > 1:
                seen.append([TOKENIZER.decode(ids[span]) for span in item_spans(model)])

        return model.register_forward_pre_hook(hook, with_kwargs=True)

    subject = Subject(SWEEP).patched(install)
    responses(tmp_path, subject)
    pairs = [[f'"{d.title}": "{d.text}"' for d in t.parts.items] for t in Trials(SWEEP, 0)]
    assert [[item.strip("{}") for item in items] for items in seen] == pairs
    with subject.model() as model, pytest.raises(InputError, match="where the items lie"):
        model(input_ids=torch.tensor([[2, 3]]))


WORDS = st.lists(st.sampled_from(["a", "é", "十", "</s>", "{x}", "b c"]), min_size=1).map("".join)


@given(st.lists(WORDS, min_size=1, max_size=4), st.booleans(), st.sampled_from([None, "Be a."]))
def test_a_span_holds_its_item(texts, chat, system):
    encoder = PromptEncoder(TOKENIZER, chat, None, system)
    prompt = Prompt("a", tuple(map(Document, texts)))
    ids = encoder.encode(prompt.text)
    found = [TOKENIZER.decode(ids[span.start : span.stop]) for span in encoder.item_spans(prompt)]
    assert found == [f"Document [{n}] {text}" for n, text in enumerate(texts, 1)]


@pytest.mark.parametrize("tokenizer", [tiny_tokenizer, merging_tokenizer])
@pytest.mark.parametrize(("kind", "chat"), [("qa", True), ("kv", False)])
def test_under_parallel_documents_no_answer_depends_on_the_order(tokenizer, kind, chat):
    plain = Subject(SWEEP, loaded=(tiny_model("llama", vocab_size=400), tokenizer()))
    cured = CURES.load(PARALLEL)().apply(plain, NOT_FITTED)
    orders = [(0, 1, 2), (2, 1, 0), (1, 2, 0), (1, 0, 2), (0, 1, 3)]  # the last has another item
    prompt = Prompt("Where?", (), kind, BUILT_IN[kind])
    prompts = [replace(prompt, items=tuple(Document(TEXTS[n]) for n in o)) for o in orders]

    def outputs(subject):
        rewritten = list(map(subject.rewrite, prompts))
        with subject.open(chat=chat) as backend:
            answers = subject.respond(rewritten, backend.generate, Decoding(6))
            ids = [done.ids for done in sorted(answers, key=lambda done: done.index)]
            scored = backend.score((PromptText.of(p), " Oslo") for p in rewritten)
            return ids, [found.log_probability for found in scored]

    ids, (*same, other) = outputs(cured)
    assert len(set(ids[:4])) == 1 and max(same) - min(same) < 1e-4 < abs(other - same[0])
    ids, (*same, _) = outputs(replace(cured, patches=()))
    assert len(set(ids[:4])) > 1 and max(same) - min(same) > 0.1


@torch.no_grad()
def test_parallel_documents_equal_separate_passes_whose_caches_are_joined():
    model = tiny_model("llama")
    cured = CURES.load(PARALLEL)().apply(Subject(SWEEP), NOT_FITTED)
    prompt = cured.rewrite(Prompt("Why?", tuple(map(Document, TEXTS[:2])), template="A{text}B"))
    with cured.open(chat=False) as backend:
        (found,) = backend.score([(PromptText.of(prompt), "c")])

    start = len(TOKENIZER.encode("A "))
    first, second = (
        model(torch.tensor([TOKENIZER.encode(f"A {text}")]), use_cache=True).cache
        for text in TEXTS[:2]
    )
    joined = DynamicCache()
    for number, (one, two) in enumerate(zip(first.layers, second.layers, strict=True)):
        keys = torch.cat([one.keys, two.keys[:, :, start:]], dim=2)
        joined.update(keys, torch.cat([one.values, two.values[:, :, start:]], dim=2), number)
    _, *tail, wanted = TOKENIZER.encode(" Bc")
    positions = start + len(TEXTS[0]) + torch.arange(len(tail))[None]
    logits = model(torch.tensor([tail]), position_ids=positions, cache=joined).logits
    expected = logits[0, -1].log_softmax(0)[wanted].item()
    assert found.log_probability == pytest.approx(expected, abs=1e-4)
