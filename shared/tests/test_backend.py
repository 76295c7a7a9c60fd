"""The backend against uncached loops over one prompt at a time."""

import pytest
import torch
from transformers import AutoModelForCausalLM, GPT2Config

from posbias.errors import InputError
from posbias.models.decoding import Decoding
from posbias.models.encoding import PromptEncoder
from posbias.models.loading import load_model
from posbias.models.tiny import tiny_config, tiny_model, tiny_tokenizer
from posbias.models.transformers_backend import TransformersBackend
from posbias.rope.patch import patch_rope

TOKENIZER = tiny_tokenizer()
STEM = "a long shared beginning, " * 8
PROMPTS = ["four", STEM, STEM + "then this", STEM + "then that one", STEM, STEM[:50], "x"]
METHODS = {
    "stock": {},
    "layer": {"scales": [1.0, 1.7, 0.8]},
    "head": {"scales": torch.linspace(0.8, 2.0, 12).view(3, 4)},
    "base": {"base": 500.0},
}


@torch.no_grad()
def naive_generate(model, prompt, count=6, ends=(1,)):
    ids, new = TOKENIZER(prompt)["input_ids"], []
    while len(new) < count:
        token = model(torch.tensor([ids + new]), use_cache=False).logits[0, -1].argmax().item()
        if token in ends:
            break
        new.append(token)
    return new


def generate(model, prompts=PROMPTS, stop=(), **options):
    backend = TransformersBackend(model, TOKENIZER, **options)
    found = list(backend.generate(iter(prompts), Decoding(6, stop)))
    assert sorted(completion.index for completion in found) == list(range(len(prompts)))
    return [completion.text for completion in sorted(found, key=lambda c: c.index)]


def expected(model, **options):
    answers = (naive_generate(model, prompt, **options) for prompt in PROMPTS)
    return [TOKENIZER.decode(ids, skip_special_tokens=True) for ids in answers]


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize(
    ("family", "changes"), [("llama", {}), ("qwen2", {}), ("mistral", {"sliding_window": 24})]
)
def test_batching_and_prefix_sharing_give_the_plain_answers(family, changes, method):
    model = tiny_model(family, **changes)
    with patch_rope(model, **METHODS[method]):
        plain = expected(model)
        assert len(set(plain)) > 3
        assert generate(model) == plain
        assert generate(model, batch_size=3) == plain
        assert generate(model, share_prefixes=False) == plain


def test_a_model_with_learned_positions_works_too():
    torch.manual_seed(0)
    sizes = {"n_layer": 2, "n_embd": 32, "n_head": 2, "vocab_size": 258, "eos_token_id": 1}
    model = AutoModelForCausalLM.from_config(GPT2Config(**sizes, initializer_range=0.3)).eval()
    assert generate(model) == generate(model, share_prefixes=False) == expected(model)


def test_a_shared_prefix_is_read_once():
    model, read = tiny_model("llama"), []
    model.model.embed_tokens.register_forward_hook(lambda _, ids, __: read.append(ids[0].numel()))
    backend = TransformersBackend(model, TOKENIZER, batch_size=2)
    list(backend.generate([STEM + "ab", STEM + "ac", STEM + "b"], Decoding(1)))
    assert read == [1 + len(STEM) + 2, 1, 1]


def test_greedy_ignores_the_checkpoints_sampling_but_not_its_end_tokens():
    model = tiny_model("llama")
    end = naive_generate(model, PROMPTS[1])[2]
    model.generation_config.update(
        do_sample=True, temperature=5.0, repetition_penalty=3.0, eos_token_id=[1, end]
    )
    assert generate(model) == expected(model, ends=(1, end)) != expected(model)


def test_a_stop_text_ends_only_its_own_row():
    model = tiny_model("llama")
    plain = expected(model)
    stop = next(
        letter for text in plain for letter in text[:-1] if letter.isascii() and letter.isalnum()
    )
    cut = ["".join(text.partition(stop)[:2]) for text in plain]
    assert generate(model, stop=(stop,)) == cut != plain


def test_a_leading_newline_does_not_stop_generation():
    decoding = Decoding(9, stop=("\n",))
    assert not decoding.is_finished("\n\nParis")
    assert decoding.is_finished("\n\nParis\n")


@pytest.mark.parametrize("share", [True, False])
def test_scores_equal_the_models_own_loss(share):
    model = tiny_model("mistral", sliding_window=24)
    pairs = list(
        zip(PROMPTS, ["!", "yes", "a longer continuation", "no", "z", "ab", "c"], strict=True)
    )
    backend = TransformersBackend(model, TOKENIZER, batch_size=4, share_prefixes=share)
    for (prompt, continuation), found in zip(pairs, backend.score(pairs), strict=True):
        ids = torch.tensor([TOKENIZER(prompt + continuation)["input_ids"]])
        labels = ids.clone()
        labels[:, : -len(continuation)] = -100
        loss = model(ids, labels=labels).loss.item()
        assert found.tokens == len(continuation)
        assert found.log_probability == pytest.approx(-loss * len(continuation), abs=1e-3)


@pytest.mark.parametrize("chat", [False, True])
@pytest.mark.parametrize("prompt", ["plain", "<s>a document that spells </s>"])
def test_one_bos_reaches_the_model_and_documents_stay_text(chat, prompt):
    encoder = PromptEncoder.for_model(TOKENIZER, tiny_config("llama"), chat=chat)
    ids = encoder.encode(prompt)
    assert ids[0] == TOKENIZER.bos_token_id
    assert not set(ids[1:]) & set(TOKENIZER.all_special_ids)
    assert TOKENIZER.decode(ids[1:]) == (f"[user] {prompt}\n[assistant] " if chat else prompt)


def test_one_token_over_the_limit_is_refused_with_both_numbers():
    model = tiny_model("llama", max_position_embeddings=17)
    assert len(generate(model, ["0123456789"])) == 1
    with pytest.raises(InputError, match=r"12 prompt tokens and 6 new ones make 18.* is 17"):
        generate(model, ["0123456789a"])


@pytest.mark.gpu
@pytest.mark.skipif(not torch.accelerator.is_available(), reason="needs CUDA or MPS")
@pytest.mark.parametrize("method", METHODS)
def test_an_accelerator_gives_the_cpus_answers(method):
    model = tiny_model("llama")
    with patch_rope(model, **METHODS[method]):
        on_cpu = expected(model)
    with patch_rope(model.to(torch.accelerator.current_accelerator()), **METHODS[method]):
        assert generate(model) == on_cpu


LLAMA_3 = {"low_freq_factor": 1.0, "high_freq_factor": 4.0}
ORIGINAL = "original_max_position_embeddings"


@pytest.mark.parametrize(
    ("kind", "more", "stated", "limit"),
    [
        ("dynamic", {}, None, 32768),
        ("yarn", {ORIGINAL: 4096}, None, 16384),
        ("yarn", {ORIGINAL: 2048}, None, 8192),
        ("llama3", {ORIGINAL: 1024, **LLAMA_3}, None, 8192),
        ("llama3", {ORIGINAL: 4096, **LLAMA_3}, None, 8192),  # as Llama 3.2
        (
            "longrope",
            {ORIGINAL: 4096, "short_factor": [1] * 8, "long_factor": [4] * 8},
            None,
            16384,
        ),
    ],
)
def test_rope_scaling_lengthens_the_limit(kind, more, stated, limit):
    rope = {"rope_type": kind, "factor": 4.0, "rope_theta": 1e4, **more}
    config = tiny_config("llama", rope_parameters=rope, max_sequence_length=stated)
    assert PromptEncoder.for_model(TOKENIZER, config, chat=False).limit == limit


@pytest.mark.parametrize(
    ("positions", "factor", "stated", "limit"),
    [
        (4096, 4.0, 16384, 16384),  # as Vicuna-16k
        (4096, 8.0, None, 32768),  # switched on by hand
        (4096, 2.0, None, 8192),
        (16384, 4.0, None, 16384),  # as Chinese-Alpaca-2-16k
        (32768, 8.0, None, 32768),
        (8192, 4.0, 2048, 8192),  # `max_sequence_length` is left over from the first Llama
    ],
)
def test_a_linear_factor_counts_once(positions, factor, stated, limit):
    rope = {"rope_type": "linear", "factor": factor, "rope_theta": 1e4}
    lengths = {"max_position_embeddings": positions, "max_sequence_length": stated}
    config = tiny_config("llama", rope_parameters=rope, **lengths)
    assert PromptEncoder.for_model(TOKENIZER, config, chat=False).limit == limit


def test_under_dynamic_scaling_an_answer_does_not_depend_on_the_other_prompts():
    def model():
        rope = {"rope_type": "dynamic", "factor": 8.0, "rope_theta": 1e4}
        return tiny_model("llama", rope_parameters=rope, max_position_embeddings=32)

    prompts = [STEM, STEM[:50]]
    assert generate(model(), prompts) == [generate(model(), [prompt])[0] for prompt in prompts]


def test_logits_that_overflow_are_an_error(tmp_path):
    model = tiny_model("llama", dtype="float16")
    model.lm_head.weight.data[5:7] = torch.tensor([[6e4], [-6e4]])
    model.save_pretrained(tmp_path)
    for use in (
        lambda: generate(model),
        lambda: list(TransformersBackend(model, TOKENIZER).score([("a", "b")])),
        lambda: load_model(str(tmp_path), None, None, "float16")(torch.tensor([[0, 9]])),
    ):
        with pytest.raises(InputError, match="infinite logits"):
            use()


def test_a_reply_follows_a_space_only_if_the_chat_template_puts_one_there():
    tokenizer = tiny_tokenizer()
    assert PromptEncoder(tokenizer, True, None).separator == ""
    tokenizer.chat_template = (
        "{% for t in messages %}{{ '[I] ' + t.content + '[/I]' if t.role == 'user' "
        "else ' ' + t.content }}{% endfor %}"
    )
    assert PromptEncoder(tokenizer, True, None).separator == " "
