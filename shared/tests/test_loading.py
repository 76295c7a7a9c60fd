"""Models and tokenizers in the forms in which people have them."""

import json
from pathlib import Path

import pytest
import sentencepiece
import torch
from peft import LoraConfig, get_peft_model
from safetensors.torch import load_file, save_file
from sentencepiece import sentencepiece_model_pb2
from transformers import AutoTokenizer

from posbias.cli.main import main
from posbias.errors import InputError
from posbias.models.identity import model_fingerprint
from posbias.models.loading import count_weights, load_config, load_model, load_tokenizer
from posbias.models.tiny import tiny_config, tiny_model, tiny_tokenizer

IDS = torch.arange(2, 20)[None]
PROBE = ["probe", "--task", "kv", "--items", "2", "--limit", "1", "--out", "out", "--model"]


def test_a_sentencepiece_file_gives_sentencepieces_tokens(tmp_path):
    text, proto = "a  b", sentencepiece_model_pb2.ModelProto()
    proto.trainer_spec.model_type = proto.trainer_spec.BPE
    proto.normalizer_spec.remove_extra_whitespaces = False
    for piece, kind in (("<unk>", "UNKNOWN"), ("<s>", "CONTROL"), ("</s>", "CONTROL")):
        proto.pieces.add(piece=piece, type=kind)
    # As in Llama 2, a run of spaces has an early id and merges last.
    for piece, score in {"▁▁": -1e9, "▁a": -1, "▁b": -2, "▁": -3, "a": -4, "b": -5}.items():
        proto.pieces.add(piece=piece, score=score)
    (tmp_path / "tokenizer.model").write_bytes(proto.SerializeToString())
    (tmp_path / "tokenizer_config.json").write_text(
        json.dumps({"tokenizer_class": "LlamaTokenizer"})
    )
    tiny_config("llama").save_pretrained(tmp_path)

    expected = sentencepiece.SentencePieceProcessor(model_proto=proto.SerializeToString())
    found = load_tokenizer(str(tmp_path))(text, add_special_tokens=False).input_ids
    stock = AutoTokenizer.from_pretrained(tmp_path)(text, add_special_tokens=False).input_ids
    assert found == expected.encode(text) != stock


@pytest.fixture
def adapted(command):
    """The folders `base` and `adapter`, and PEFT's own logits."""
    tiny_model("llama").save_pretrained("base")
    tiny_tokenizer().save_pretrained("base")
    config = LoraConfig(r=2, target_modules=["q_proj", "v_proj"], init_lora_weights=False)
    model = get_peft_model(load_model("base", None, None, "float32"), config)
    model.save_pretrained("adapter", save_embedding_layers=False)
    return model(IDS).logits


@pytest.mark.parametrize("named", [{}, {"attn_implementation": "kernels-community/flash-attn2"}])
def test_no_kernel_comes_from_the_hub(tmp_path, named):
    tiny_model("llama").save_pretrained(tmp_path)
    config = tmp_path / "config.json"
    config.write_text(json.dumps(json.loads(config.read_text()) | named))
    model = load_model(str(tmp_path), None, None, "float32")
    assert not model.use_kernels and model.config._attn_implementation == "sdpa"
    assert count_weights(load_config(str(tmp_path))) == model.num_parameters()


def test_an_adapter_gives_pefts_logits_and_its_fingerprint_covers_its_base(adapted, command):
    found, base = (
        load_model(name, None, None, "float32")(IDS).logits for name in ("adapter", "base")
    )
    assert torch.allclose(found, adapted, atol=1e-4) and not torch.allclose(found, base, atol=0.1)
    code, output = command(main, *PROBE, "adapter")
    assert code == 0, output
    before = model_fingerprint("adapter", None)
    tiny_model("llama", seed=1).save_pretrained("base")
    assert model_fingerprint("adapter", None) != before


@pytest.mark.parametrize("target", ["lm_head", "embed_tokens"])
@pytest.mark.filterwarnings("ignore::UserWarning")  # PEFT's, of the tied weights
def test_an_adapter_on_a_tied_layer_gives_pefts_logits(command, target):
    tiny_model("llama", tie_word_embeddings=True).save_pretrained("base")
    config = LoraConfig(r=2, target_modules=[target], init_lora_weights=False)
    model = get_peft_model(load_model("base", None, None, "float32"), config)
    model.save_pretrained("adapter", save_embedding_layers=False)
    found = load_model("adapter", None, None, "float32")
    assert torch.allclose(found(IDS).logits, model(IDS).logits, atol=1e-3)


def test_an_adapter_that_cannot_be_used_is_refused(adapted):
    def refused(message):
        with pytest.raises(InputError, match=message):
            load_model("adapter", None, None, "float32")

    file = Path("adapter/adapter_model.safetensors")
    save_file({n.replace("layers", "blocks"): w for n, w in load_file(file).items()}, file)
    refused("does not fit its base: it has no .*lora_A")
    file.write_bytes(file.read_bytes()[:-9])
    refused("adapter_model.safetensors: cannot be loaded")
    Path("base").rename("moved")
    refused("adapter_config.json names the base base: neither a folder")
    file.rename(file.with_suffix(".bin"))
    refused("pickles are never loaded")


@pytest.mark.parametrize("name", ["m/model.Q4.gguf", "m", "someone/Model-GGUF:Q4_K_M"])
def test_gguf_is_pointed_to_a_server(command, name):
    Path("m").mkdir()
    Path("m/model.Q4.gguf").write_bytes(b"GGUF")
    code, output = command(main, *PROBE, name)
    assert code == 1 and "GGUF is not loaded" in output and "--url" in output
