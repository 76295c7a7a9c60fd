"""The fast way to compute on a CPU, against torch's own attention and against float64."""

import os
import re
import subprocess
import sys

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.nn.functional import scaled_dot_product_attention
from transformers.modeling_utils import ALL_ATTENTION_FUNCTIONS

from posbias.models import blocked_attention, cpu
from posbias.models.decoding import Decoding
from posbias.models.interface import Source
from posbias.models.loading import load_model
from posbias.models.subject import Subject
from posbias.models.tiny import tiny_model, tiny_tokenizer
from posbias.models.transformers_backend import TransformersBackend

CPU = torch.device("cpu")
EPYC = {"cpu_name": "AMD EPYC", "avx512_bw": True, "avx512_bf16": True}


@pytest.fixture
def pretend(monkeypatch):
    """That the CPU has these capabilities. The fast path is right on any CPU without AMX."""

    def set_capabilities(**found):
        monkeypatch.setattr(torch.cpu, "get_capabilities", lambda: found)
        cpu.prefers_onednn.cache_clear()

    yield set_capabilities
    cpu.prefers_onednn.cache_clear()


def mask_of(kind, rows, queries, keys):
    query, key = torch.arange(keys - queries, keys)[:, None], torch.arange(keys)
    mask = (key <= query).repeat(rows, 1, 1, 1)
    if kind == "window":
        mask &= key > query - 20
    elif kind == "packed":
        mask &= key // 37 == query // 37
    elif kind == "padded":  # longer than a block, whose queries then see nothing
        mask[0, :, :, : min(70, keys - 1)] = False
    elif kind == "random":
        mask = torch.rand(mask.shape) < 0.3
    return mask


def attended(function, inputs, mask):
    """The outputs of the queries that see anything, and the gradients of all three inputs."""
    inputs = [tensor.clone().requires_grad_() for tensor in inputs]
    output = function(*inputs) * mask.any(dim=-1).transpose(1, 2)[..., None]
    direction = torch.linspace(-1, 1, output.numel()).view(output.shape).sin()
    return [t.double() for t in (output, *torch.autograd.grad((output * direction).sum(), inputs))]


def both_ways(inputs, mask, passed):
    def blocked(*tensors):
        return cpu.attend(torch.nn.Identity(), *tensors, passed, scaling=0.3)[0]

    def exact(*tensors):
        found = scaled_dot_product_attention(*tensors, mask, scale=0.3, enable_gqa=True)
        return found.transpose(1, 2)

    doubles = [tensor.double() for tensor in inputs]
    return zip(attended(blocked, inputs, mask), attended(exact, doubles, mask), strict=True)


@given(
    st.sampled_from(["none", "causal", "window", "packed", "padded", "random"]),
    st.integers(1, 3),
    st.integers(1, 3),
    st.integers(blocked_attention.FEWEST_QUERIES, 150),
    st.integers(0, 80),
)
def test_blocked_attention_and_its_gradients_are_exact(kind, rows, group, queries, cached):
    torch.manual_seed(0)
    keys = queries if kind == "none" else queries + cached
    inputs = [torch.randn(rows, 2 * group, queries, 8), *torch.randn(2, rows, 2, keys, 8)]
    mask = mask_of(kind, rows, queries, keys)
    for found, expected in both_ways(inputs, mask, None if kind == "none" else mask):
        torch.testing.assert_close(found, expected, atol=2e-5, rtol=1e-4)


def test_large_scores_keep_their_order_in_bfloat16():
    torch.manual_seed(0)
    query, key, value = torch.randn(3, 1, 2, 100, 8)
    query[..., 0], key[..., 0] = 64, 64  # as from a large bias: every score is about 1,200
    inputs = [tensor.bfloat16() for tensor in (query, key, value)]
    found, expected = next(both_ways(inputs, mask_of("causal", 1, 100, 100), None))
    assert (found - expected).norm() < 0.01 * expected.norm()


@pytest.mark.parametrize(
    ("family", "changes"), [("llama", {}), ("qwen2", {}), ("mistral", {"sliding_window": 24})]
)
@pytest.mark.parametrize("checkpointing", [False, True])
def test_a_model_keeps_its_logits_and_gradients(family, changes, checkpointing, monkeypatch):
    model = tiny_model(family, **changes).train()
    if checkpointing:
        model.activation_checkpointing_enable()
    ids = torch.randint(2, 200, (2, 150), generator=torch.Generator().manual_seed(0))

    def measured():
        model.zero_grad()
        output = model(ids, labels=ids, use_cache=False)
        output.loss.backward()
        return [output.logits, *(weight.grad for weight in model.parameters())]

    expected, blocks = measured(), []
    weights = blocked_attention._weights
    monkeypatch.setattr(blocked_attention, "_weights", lambda *a: blocks.append(1) or weights(*a))
    with cpu.computing_on(CPU), cpu.in_place_of_sdpa():
        found = measured()
    assert blocks
    for ours, stock in zip(found, expected, strict=True):
        assert (ours - stock).norm() < 1e-4 * stock.norm()


@pytest.mark.parametrize("rows", [1, 7, 64, 700])
def test_products_keep_the_precision_of_float32(rows):
    torch.manual_seed(0)
    left, right = torch.randn(3, rows, 576), torch.randn(3, 576, 192)
    exact = left.double() @ right.double()
    with cpu.computing_on(CPU):
        for found in (left @ right, left[0] @ right[0]):
            wanted = exact if found.ndim == 3 else exact[0]
            assert (found - wanted).norm() < 1e-5 * wanted.norm()  # bfloat16 would give 2e-3


@pytest.mark.parametrize(
    "found",
    [
        EPYC | {"cpu_name": "Intel Xeon"},
        EPYC | {"avx512_bw": False},
        EPYC | {"amx_bf16": True},
        {"cpu_name": "Apple M2", "neon": True},
    ],
)
def test_other_cpus_keep_the_plain_path(found, pretend):
    pretend(**found)
    stock = ALL_ATTENTION_FUNCTIONS["sdpa"]
    with cpu.computing_on(CPU):
        assert ALL_ATTENTION_FUNCTIONS["sdpa"] is stock
        assert torch.backends.mkldnn.matmul.fp32_precision == "none"


def test_a_library_that_rounds_is_not_used(pretend, monkeypatch):
    pretend(**EPYC)
    monkeypatch.setattr(torch.Tensor, "__matmul__", lambda a, b: a.bfloat16().float().mm(b))
    assert not cpu.prefers_onednn()


def test_a_lent_model_and_the_process_come_back_unchanged(monkeypatch):
    monkeypatch.setattr(cpu, "prefers_onednn", lambda: True)
    model, tokenizer = tiny_model("llama"), tiny_tokenizer()

    def state():
        modules = [(type(m), sorted(vars(m)), len(m._forward_pre_hooks)) for m in model.modules()]
        weights = [(w.data_ptr(), w.stride(), w.sum().item()) for w in model.parameters()]
        process = ALL_ATTENTION_FUNCTIONS["sdpa"], torch.backends.mkldnn.matmul.fp32_precision
        return modules, weights, model.config.to_dict(), process

    model(torch.tensor([[1]]))  # transformers adds to a model on its first call
    before = state()
    with Subject(Source(model="own"), loaded=(model, tokenizer)).open(chat=False) as backend:
        assert state() != before
        assert len(list(backend.generate(["a" * 40, "b" * 30], Decoding(3)))) == 2
    assert state() == before

    # Two that are left unfinished, and not in the order of their start.
    backend = TransformersBackend(model, tokenizer)
    unfinished = [backend.generate(["a", "b"], Decoding(3)) for _ in range(2)]
    for generation in unfinished:
        next(generation)
    for generation in unfinished:
        assert state() != before
        generation.close()
    assert state() == before


@pytest.mark.parametrize(("native", "expected"), [(True, torch.bfloat16), (False, torch.float32)])
def test_bfloat16_is_taken_only_where_the_cpu_has_it(native, expected, pretend):
    pretend(cpu_name="any", avx512_bf16=native)
    assert load_model("tiny:llama", None, CPU, "bfloat16").dtype == expected
    assert load_model("tiny:llama", None, None, "bfloat16").dtype == torch.bfloat16  # to be saved
    assert cpu.computing_dtype("bfloat16", CPU, lambda: 10**15) == "bfloat16"


MANY_SHAPES = """
import torch
from posbias.models.cpu import KEPT_KERNELS

for rows in (*range(32, 32 + 2 * KEPT_KERNELS), 32):
    torch.ones(rows, 64, dtype=torch.bfloat16) @ torch.ones(64, 64, dtype=torch.bfloat16)
"""


def test_kernels_for_shapes_long_past_are_let_go():
    """In a new process, since oneDNN reads its settings once."""
    environment = {name: value for name, value in os.environ.items() if "CAPACITY" not in name}
    environment["ONEDNN_VERBOSE"] = "profile_create"
    log = subprocess.check_output([sys.executable, "-c", MANY_SHAPES], env=environment, text=True)
    if not (made := re.findall(r"create:(cache_\w+).*,32x64:64x64,", log)):
        pytest.skip("this CPU's bfloat16 products do not go to oneDNN")
    assert made == ["cache_miss", "cache_miss"]
