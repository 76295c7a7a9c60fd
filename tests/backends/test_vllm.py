"""The real vLLM against transformers: on a CPU with stand-ins for its kernels, and on a GPU."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest
import torch
from safetensors.torch import load_file, save_file

from posbias.errors import InputError
from posbias.evaluation.sweep import Sweep
from posbias.models.decoding import Decoding
from posbias.models.http_backend import HttpBackend
from posbias.models.http_client import Server
from posbias.models.interface import Likelihood
from posbias.models.subject import Subject
from posbias.models.tiny import tiny_config
from posbias.models.vllm.options import engine_options

HERE = Path(__file__).parent
needs_vllm = pytest.mark.extra("vllm")
needs_cuda = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs CUDA")


@pytest.fixture(params=["cpu", pytest.param("cuda", marks=[pytest.mark.gpu, needs_cuda])])
def environment(request, tmp_path):
    common = {"VLLM_HOST_IP": "127.0.0.1", "GLOO_SOCKET_IFNAME": "lo"}
    if request.param == "cuda":
        return common
    (plugin := tmp_path / "kernels_for_tests-0.dist-info").mkdir()
    (plugin / "METADATA").write_text("Name: kernels-for-tests\nVersion: 0\n")
    (plugin / "entry_points.txt").write_text("[vllm.general_plugins]\nk = vllm_kernels:install\n")
    return common | {
        "PYTHONPATH": os.pathsep.join([str(tmp_path), str(HERE), *sys.path]),
        "CUDA_VISIBLE_DEVICES": "-1",
        "VLLM_TARGET_DEVICE": "cpu",
        "VLLM_CPU_KVCACHE_SPACE": "1",
        "VLLM_CPU_OMP_THREADS_BIND": "nobind",
        "VLLM_ENABLE_V1_MULTIPROCESSING": "0",
        "TORCH_COMPILE_DISABLE": os.environ.get("TORCH_COMPILE_DISABLE", "1"),
    }


def check_parity(folder, mode, environment):
    tolerance = "1e-3" if "VLLM_TARGET_DEVICE" in environment else "5e-2"  # GPUs use TF32
    command = [sys.executable, HERE / "vllm_parity.py", folder, mode, tolerance]
    done = subprocess.run(command, env=os.environ | environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout[-3000:] + done.stderr[-3000:]


def with_mistrals_own_files(folder):
    sizes = {"dim": 64, "n_layers": 3, "head_dim": 32, "hidden_dim": 128, "vocab_size": 258}
    Path(folder, "params.json").write_text(json.dumps(sizes | {"n_heads": 4, "n_kv_heads": 2}))
    weights = {"tok_embeddings.weight": torch.zeros(258, 64)}
    save_file(weights, Path(folder, "consolidated.safetensors"))
    # As in those folders, an index says which files are the weights.
    shard = Path(folder, "model.safetensors").rename(Path(folder, "model-1-of-1.safetensors"))
    index = {"metadata": {}, "weight_map": dict.fromkeys(load_file(shard), shard.name)}
    Path(folder, "model.safetensors.index.json").write_text(json.dumps(index))
    return folder


@needs_vllm
def test_one_engine_follows_changing_scales_as_transformers_does(saved, environment):
    check_parity(with_mistrals_own_files(saved("mistral")), "scaled", environment)


@needs_vllm
def test_without_scales_it_is_greedy_and_gives_transformers_answers(saved, environment):
    check_parity(saved("qwen2", repetition_penalty=5.0), "unscaled", environment)


@needs_vllm
def test_a_served_model_answers_under_its_scales(saved, environment, serving, tmp_path):
    model, scales = saved(repetition_penalty=5.0), [1.5, 0.8, 2.0]
    file = tmp_path / "scales.json"
    file.write_text(json.dumps({"scales": scales}))
    command = [Path(sys.executable).with_name("posbias"), "serve", "--model", model]
    url = serving(*command, "--rope-scales", file, "--dtype", "float32", **environment)

    def response(backend):
        (done,) = backend.generate(["Some words to go on from"], Decoding(24))
        return done.text.replace("\ufffd", "")  # a server holds back half a character

    def local(subject):
        with subject.open(chat=False) as backend:
            return response(backend)

    # Like most clients, this one names no penalty.
    server = Server(url, extra_fields={"repetition_penalty": None})
    served = response(HttpBackend(server, model, chat=False))
    plain = Subject(Sweep(model=model), devices="cpu")
    assert local(plain) != served == local(plain.scaled(scales))


@needs_vllm
def test_scales_that_change_nothing_are_refused():
    from posbias.models.vllm.scoring import check_scales_work

    check_scales_work(*(Likelihood(nats, 9) for nats in (-50, -60, -50.01)))
    for trials in ((-50, -50, -50), (-50, -50.2, -50.1), (-50, float("nan"), -50)):
        with pytest.raises(InputError, match="do not change this model's output"):
            check_scales_work(*(Likelihood(nats, 9) for nats in trials))


@pytest.mark.parametrize(("cards", "used"), [(0, 1), (2, 2), (3, 2), (8, 4)])
def test_it_takes_as_many_cards_as_divide_the_heads(tmp_path, monkeypatch, cards, used):
    monkeypatch.setattr(torch.cuda, "device_count", lambda: cards)
    tiny_config("qwen2", num_attention_heads=28, num_key_value_heads=4).save_pretrained(tmp_path)
    assert engine_options(Sweep(model=str(tmp_path)), scaled=True)["tensor_parallel_size"] == used


def test_a_method_that_vllm_cannot_apply_goes_to_transformers_and_says_so(saved):
    subject = Subject(Sweep(model=saved()), "vllm")
    assert subject.scaled([1.5] * 3).backend_name == "vllm"
    assert subject.patched(print).backend_name.startswith("transformers, since vLLM can apply only")
