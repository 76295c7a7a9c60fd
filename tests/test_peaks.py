"""The peak of GPU memory for each kind of run at `paper`, on torch's `meta` device.

The real backend, patches and passes run on models of the real shapes. Every tensor counts from its
making until it is freed. Attention is taken for a fused kernel. Not covered are vLLM,
lm-evaluation-harness, and the analyses, which read one or two prompts at a time.
"""

import weakref
from collections import defaultdict
from contextlib import contextmanager, nullcontext
from dataclasses import replace
from functools import cache, partial
from pathlib import Path
from typing import ClassVar

import pytest
import torch
import transformers
from peft import LoraConfig, get_peft_model
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves, tree_map

from posbias.cures.buckets_hooks import attention_buckets
from posbias.cures.moice import LONGEST_CONVERSATION
from posbias.cures.moice_hooks import moice, new_routers
from posbias.cures.ms_poe_hooks import ms_poe
from posbias.experiments.runs.costs import Hardware, gpus_of, gpus_to_fit, offloads
from posbias.experiments.runs.shapes import KNOWN, cache_shape
from posbias.experiments.runs.store import RunStore
from posbias.experiments.runs.workers import plain_subject
from posbias.experiments.tables.scales import load_scale
from posbias.models import loading
from posbias.models.decoding import Decoding
from posbias.models.tiny import tiny_tokenizer
from posbias.models.transformers_backend import TransformersBackend
from posbias.rope.patch import demands_of, patch_rope
from posbias.training.forward import response_logits
from posbias.training.memory import fitting_sizes
from posbias.training.objective import Example, Objective

GIB = 2**30
GPU = 79 * GIB  # what torch can have of an 80 GB card
ROOM = 0.92 * GPU  # the allocator's fragments take the rest
ZERO_BUFFERS = 4 * GIB  # assumed, for the layers that are gathered and the gradients on their way
LONGER = 1.2  # a real prompt against the assumed one
CPU, CUDA, META = map(torch.device, ("cpu", "cuda", "meta"))

# The family; layers, width, heads, key heads, MLP, vocabulary; the published count of parameters.
LLAMA_7B = "llama", 32, 4096, 32, 32, 11008, 32000, 6_738_415_616
LLAMA_13B = "llama", 40, 5120, 40, 40, 13824, 32000, 13_015_864_320
LLAMA_8B = "llama", 32, 4096, 32, 8, 14336, 128256, 8_030_261_248
SHAPES = {
    **dict.fromkeys(("vicuna-7b-v1.5", "StableBeluga-7B", "Llama-2-7b-chat-hf"), LLAMA_7B),
    **dict.fromkeys(("vicuna-13b-v1.5-16k", "Llama-2-13b-chat-hf"), LLAMA_13B),
    **dict.fromkeys(("Meta-Llama-3-8B-Instruct", "Llama-3.1-8B-Instruct"), LLAMA_8B),
    "Llama-2-70b-chat-hf": ("llama", 80, 8192, 64, 8, 28672, 32000, 68_976_648_192),
    "Mistral-7B-Instruct-v0.3": ("mistral", 32, 4096, 32, 8, 14336, 32768, 7_248_023_552),
    "zephyr-7b-beta": ("mistral", 32, 4096, 32, 8, 14336, 32000, 7_241_732_096),
    "Qwen1.5-7B-Chat": ("qwen2", 32, 4096, 32, 32, 11008, 151936, 7_721_324_544),
    "Qwen2.5-3B-Instruct": ("qwen2", 36, 2048, 16, 2, 11008, 151936, 3_085_938_688),
    "Qwen2.5-7B-Instruct": ("qwen2", 28, 3584, 28, 4, 18944, 152064, 7_615_616_512),
    "Qwen2.5-14B-Instruct": ("qwen2", 48, 5120, 40, 8, 13824, 152064, 14_770_033_664),
    "Qwen2.5-32B-Instruct": ("qwen2", 64, 5120, 40, 8, 27648, 152064, 32_763_876_352),
}
PATCHES = {
    "none": nullcontext,
    "scales": lambda model: patch_rope(model, scales=[1.5] * model.config.num_hidden_layers),
    "ms-poe": ms_poe,
    "buckets": attention_buckets,
    "moice": lambda model: moice(model, new_routers(model.config, seed=0)),
}
PAPER = load_scale("paper")


def name_of(run):
    return Path(run.work.model).name


def runs_of(scale):
    return [run for runs in scale.runs_by_job.values() for run in runs if run.work.model]


def build(name):
    family, layers, width, heads, key_heads, inner, vocabulary, _ = SHAPES[name]
    config = transformers.AutoConfig.for_model(
        family,
        num_hidden_layers=layers,
        hidden_size=width,
        num_attention_heads=heads,
        num_key_value_heads=key_heads,
        intermediate_size=inner,
        vocab_size=vocabulary,
        max_position_embeddings=KNOWN[name].context,
        sliding_window=None,
        tie_word_embeddings=name == "Qwen2.5-3B-Instruct",
    )
    with META:
        return transformers.AutoModelForCausalLM.from_config(config, dtype="bfloat16").eval()


class Ledger(TorchDispatchMode):
    """The bytes of all `meta` tensors that were made under it and are still alive."""

    shapes: ClassVar = {}  # of results. Working them out is slow, and all layers are alike

    def __init__(self):
        super().__init__()
        self.now = self.peak = self.held = 0

    def __torch_dispatch__(self, operator, types, args=(), kwargs=None):
        kwargs = kwargs or {}
        if any(result.alias_info for result in operator._schema.returns):
            return operator(*args, **kwargs)
        if operator is torch.ops.aten._to_copy.default and kwargs.get("device") == CPU:
            return torch.zeros(args[0].shape)  # a gradient, on its way to the scales
        key = operator, repr([self.describe(given) for given in tree_leaves((args, kwargs))])
        if key in self.shapes:
            size, stride, dtype = self.shapes[key]
            made = torch.empty_strided(size, stride, dtype=dtype, device=META)
        else:
            made = operator(*args, **kwargs)
        inputs = {id(t.untyped_storage()) for t in tree_leaves(args) if torch.is_tensor(t)}
        for tensor in tree_leaves(made):
            if torch.is_tensor(tensor) and tensor.is_meta:
                if id(storage := tensor.untyped_storage()) in inputs:  # a view in all but name
                    continue
                self.add(storage.nbytes())
                weakref.finalize(storage, self.add, -storage.nbytes())
                if tensor is made:
                    self.shapes[key] = made.shape, made.stride(), made.dtype
        return made

    @staticmethod
    def describe(given):
        is_tensor = torch.is_tensor(given)
        return (given.shape, given.stride(), given.dtype, given.is_meta) if is_tensor else given

    def add(self, size):
        self.now += size
        self.peak = max(self.peak, self.now)


class FusedAttention(torch.autograd.Function):
    @staticmethod
    def forward(context, queries, keys, values, mask):
        additive = mask if mask is None else torch.empty_like(mask, dtype=queries.dtype)
        output = torch.empty_like(queries)
        context.save_for_backward(queries, keys, values, output, additive)
        return output

    @staticmethod
    def backward(context, _):
        return *map(torch.empty_like, context.saved_tensors[:3]), None


class AsOnAGpu(TorchFunctionMode):
    """What is sent to the GPU goes to `meta`, which has no values, so some are made up."""

    def __torch_function__(self, function, types, args=(), kwargs=None):
        name, kwargs = getattr(function, "__name__", ""), kwargs or {}
        if name == "to" or "device" in kwargs:
            args, kwargs = tree_map(lambda x: META if x is CUDA else x, (args, kwargs))
        if not (args and torch.is_tensor(args[0]) and args[0].is_meta):
            return function(*args, **kwargs)
        if name == "isfinite":
            return torch.tensor(True)
        if name in ("tolist", "item", "__bool__", "equal"):  # so no mask is found to be needless
            return getattr(torch.zeros(args[0].shape, dtype=args[0].dtype), name)(
                *(torch.ones(other.shape) for other in args[1:])
            )
        return function(*args, **kwargs)


@contextmanager
def on_gpus(model, cards, monkeypatch):
    """The layers, and so the cache, are shared out evenly. A pass's own tensors are on one card."""
    weights, ledger = sum(w.nbytes for w in model.parameters()), Ledger()

    def after_a_pass(*_):
        ledger.held = max(ledger.held, ledger.now)

    def free(*_):
        return int(GPU - (weights + ledger.now) / cards), GPU

    def attend(queries, keys, values, attn_mask=None, **_):
        return FusedAttention.apply(queries, keys, values, attn_mask)

    monkeypatch.setattr(torch.nn.functional, "scaled_dot_product_attention", attend)
    monkeypatch.setattr(type(model), "device", CUDA)
    monkeypatch.setattr(torch.cuda, "mem_get_info", free)
    monkeypatch.setattr(torch.cuda, "memory_reserved", lambda device: 0)
    monkeypatch.setattr(torch.cuda, "memory_allocated", lambda device: 0)
    with model.register_forward_hook(after_a_pass), AsOnAGpu(), ledger:
        yield ledger
    ledger.on_one_card = (weights + ledger.held) / cards + ledger.peak - ledger.held


def prompts(tokens, count):
    """As in a sweep: those of one question part at five positions. A byte is a token."""
    for number in range(count):
        question, position = divmod(number, 5)
        start = f"{question:03}".ljust(3 + (tokens - 5) * position // 4, "-")
        yield f"{start}{position}".ljust(tokens - 1, ".")


def answering_peak(name, patch, tokens, cards, monkeypatch, scores=False):
    """Of two full batches and more, so that what one leaves behind counts."""
    model = build(name)
    tokens = int(min(tokens, KNOWN[name].context - 8))
    with PATCHES[patch](model), on_gpus(model, cards, monkeypatch) as ledger:
        backend = TransformersBackend(model, tiny_tokenizer())
        asked = prompts(tokens, 2 * min(64, backend._cache_tokens() // tokens) + 2)
        if scores:
            list(backend.score((prompt, " abcd") for prompt in asked))
        else:
            list(backend.generate(asked, Decoding(2)))
        copies = demands_of(model).cache_copies
    return ledger.on_one_card, copies


def patch_of(run):
    cures = [cure.name for cure in getattr(run.settings, "cures", ())]
    if not cures or cures[-1] not in (*PATCHES, "pi", "uniform", "lpes"):
        return "none"
    return cures[-1] if cures[-1] in PATCHES else "scales"


def cards_for_one_model(run):
    """A search loads the model on each of its GPUs, and a teacher takes as many as it needs."""
    work = replace(run.work, gpus=1, recipe=None)
    return gpus_of(work, Hardware())


@cache
def tightest_answering_runs():
    """For each patch on one GPU and on several, the run that fills them most."""
    by_kind = defaultdict(list)
    for run in runs_of(PAPER):
        if run.work.longest and not getattr(run.settings, "rivals", ()):
            by_kind[patch_of(run), cards_for_one_model(run)].append(run)

    def filled(run):
        return gpus_to_fit(replace(run.work, recipe=None), Hardware())

    return {kind: max(runs, key=filled) for kind, runs in by_kind.items()}


def test_the_known_shapes_are_those_of_the_papers_models():
    assert {name_of(run) for run in runs_of(PAPER)} == set(KNOWN) == set(SHAPES)
    for name, (_, layers, width, heads, key_heads, _, _, parameters) in SHAPES.items():
        assert build(name).num_parameters() == parameters
        assert KNOWN[name][:3] == (layers, width, width // heads * key_heads)


def test_a_folders_shape_is_read_from_its_config(tmp_path):
    build("Qwen2.5-7B-Instruct").config.save_pretrained(tmp_path)
    assert cache_shape(str(tmp_path)) == KNOWN["Qwen2.5-7B-Instruct"]


@pytest.mark.parametrize(("patch", "cards"), tightest_answering_runs())
def test_answering_fits_the_gpus_that_it_is_given(patch, cards, monkeypatch):
    run = tightest_answering_runs()[patch, cards]
    tokens = LONGER * run.work.longest
    peak, copies = answering_peak(name_of(run), patch, tokens, cards, monkeypatch)
    assert copies == run.work.cache_copies
    assert peak < ROOM


def test_moice_on_the_longest_lists_would_not_fit_one_gpu(monkeypatch):
    run = tightest_answering_runs()["moice", 2]
    peak, _ = answering_peak(name_of(run), "moice", run.work.longest, 1, monkeypatch)
    assert name_of(run) == "vicuna-13b-v1.5-16k" and peak > GPU


def test_the_fast_search_holds_one_batch_at_a_time(monkeypatch):
    peak, _ = answering_peak("Llama-2-7b-chat-hf", "scales", 1540, 1, monkeypatch, scores=True)
    assert 30 * GIB < peak < 55 * GIB


def backward_peak(model, examples, monkeypatch):
    """Beyond the weights. Gradients go at once, since a training's state is counted apart."""
    for weight in model.parameters():
        if weight.requires_grad:
            weight.register_post_accumulate_grad_hook(lambda w: setattr(w, "grad", None))
    with on_gpus(model, 1, monkeypatch) as ledger:
        forward = partial(response_logits, model, model.get_output_embeddings())
        Objective().losses(forward, examples).sum().backward()
    return ledger.peak


def training_peak(run, hardware, monkeypatch):
    """A rank's share of the state is reckoned, and its largest pass is run."""
    work, model = run.work, build(name_of(run)).train()
    ranks, weights = gpus_of(work, hardware), model.num_parameters()
    recipe = work.recipe.changed(offload=offloads(work, hardware))
    # Documents are all response, and are cut at 512 tokens.
    example = Example([0] * int(LONGER * work.longest or 1), [0] * (256 if work.longest else 512))
    monkeypatch.setenv("WORLD_SIZE", str(ranks))
    size = fitting_sizes(recipe, model.config, "bfloat16", [example], GPU)[0]
    if recipe.activation_checkpointing:
        model.activation_checkpointing_enable()
    if recipe.lora_rank:
        with META:
            get_peft_model(model, LoraConfig(r=recipe.lora_rank, target_modules="all-linear"))
        state = 2 * weights + 16 * model.num_parameters(only_trainable=True)
    else:
        state = ZERO_BUFFERS + (0 if recipe.offload else 16 * weights / ranks)
    return state + backward_peak(model, [example] * size, monkeypatch)


def tightest_trainings():
    """Of each way to train, the run with most weights on a GPU, and that of the longest prompt."""
    one_gpu, cheaper = Hardware(gpus_per_node=1, nodes=1), PAPER.with_stand_ins()
    for way, scale, hardware in (
        ("zero", PAPER, Hardware()),
        ("offloaded", PAPER, one_gpu),
        ("lora", cheaper, one_gpu),
    ):
        for package in ("pos2distill", "where_is_answer"):
            plan = scale.plan(package).only(["table1"] if hardware is one_gpu else None)
            runs = [run for run in plan.runs if run.work.recipe]
            share = {r.setup: SHAPES[name_of(r)][-1] / gpus_of(r.work, hardware) for r in runs}
            heaviest = max(runs, key=lambda run: (share[run.setup], run.work.longest))
            longest = max(runs, key=lambda run: (run.work.longest, share[run.setup]))
            for run in {run.setup: run for run in (heaviest, longest)}.values():
                yield pytest.param(run, hardware, id=f"{way}-{package}-{name_of(run)}")


@pytest.mark.parametrize(("run", "hardware"), list(tightest_trainings()))
def test_a_training_fits_the_gpus_that_it_is_given(run, hardware, monkeypatch):
    assert training_peak(run, hardware, monkeypatch) < ROOM


def test_gradient_descent_on_the_scales_fits_one_gpu(monkeypatch):
    (run,) = PAPER.plan("lpes").outputs["gradient"].rows["gradient descent"]
    model = build(name_of(run)).requires_grad_(False)
    example = Example([0] * int(LONGER * run.work.longest), [0] * 30)
    scales = torch.ones(model.config.num_hidden_layers, requires_grad=True)
    with patch_rope(model, scales=scales):
        peak = backward_peak(model, [example], monkeypatch)
    assert 2 * model.num_parameters() + peak < ROOM


def test_moices_routers_train_on_one_gpu(monkeypatch):
    model = build("vicuna-13b-v1.5-16k").requires_grad_(False)
    with PATCHES["moice"](model):
        peak = backward_peak(model, [Example([0], [0] * LONGEST_CONVERSATION)], monkeypatch)
    assert 2 * model.num_parameters() + peak < ROOM


@pytest.mark.parametrize(("cards", "device_map"), [(1, CUDA), (2, "auto")])
def test_a_model_is_spread_where_its_cache_needs_that(cards, device_map, monkeypatch, tmp_path):
    """From the declared run to what transformers is asked for, on a machine with two GPUs."""
    run = tightest_answering_runs()["moice", cards]
    model, asked = build(name_of(run)), {}
    model.config.save_pretrained(tmp_path)

    def from_pretrained(*_, **options):
        asked.update(options)
        return model, {"missing_keys": []}

    monkeypatch.setattr(transformers.AutoModelForCausalLM, "from_pretrained", from_pretrained)
    monkeypatch.setattr(loading, "choose_device", lambda name: CUDA)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 2)
    monkeypatch.setattr(torch.cuda, "mem_get_info", lambda: (GPU, GPU))
    compute = RunStore(tmp_path)._pending(replace(run, needs=()), tmp_path).compute
    with plain_subject(run.settings.task.changed(model=str(tmp_path)), compute).model():
        assert asked["device_map"] == device_map
