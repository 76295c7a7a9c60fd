"""`posbias selftest` passes on a sound device, and names what a faulty one gets wrong."""

from itertools import islice
from pathlib import Path

import torch
from torch.nn.modules.module import register_module_forward_pre_hook

from posbias.cli.main import main
from posbias.cli.selftest import jobs, paths
from posbias.experiments.runs import speed_trial
from posbias.experiments.runs.costs import read_speed
from posbias.models import cpu
from posbias.models.subject import Subject
from posbias.models.transformers_backend import TransformersBackend


def test_it_checks_each_path_and_job_and_stores_the_speed(command, monkeypatch):
    """The fault is in this process alone, as one of a GPU would be."""

    def garbled(backend, prompts, *more, **named):
        return generate(backend, [prompt[::-1] for prompt in prompts], *more, **named)

    every, generate = jobs.kinds_of_job(), TransformersBackend.generate
    assert {"emergence_theory.train", "where_is_answer.train", "posbias.fit, lpes"} < set(every)
    kinds = {name: every[name] for name in ("posbias.sweep", "lpes.similarity")}
    monkeypatch.setattr(jobs, "kinds_of_job", lambda: kinds)
    monkeypatch.setattr(speed_trial, "ON_A_CPU", speed_trial.Size(64, 1, 2, 20))
    monkeypatch.setattr(paths, "find_spec", lambda name: None)
    monkeypatch.setattr(TransformersBackend, "generate", garbled)

    code, output = command(main, "selftest", "--device", "cpu")
    assert code == 1 and "checks failed: posbias.sweep\n" in output + "\n", output
    assert "ok      lpes.similarity" in output and "ok      a packed training:" in output
    assert "ok      transformers in bfloat16, under RoPE scales" in output
    assert read_speed(Path("results")).origin.startswith("cpu")


def test_scales_that_do_not_reach_the_model_fail_in_every_precision(tmp_path, monkeypatch):
    monkeypatch.setattr(Subject, "scaled", lambda subject, scales: subject)
    checks = paths.check_paths(torch.device("cpu"), tmp_path)
    assert [check()[0] for _, check in islice(checks, 4)] == [True, False, True, False]


def test_every_pass_of_the_measurement_computes_as_a_run_does():
    def note(module, _):
        if isinstance(module, torch.nn.Embedding):
            passes.add((torch.is_grad_enabled(), cpu.computing_on(device)._users > 0))

    passes, device = set(), torch.device("cpu")
    with register_module_forward_pre_hook(note):
        speed_trial.measure_speed(device, "float32", "transformers", speed_trial.Size(64, 1, 2, 20))
    assert passes == {(False, True), (True, True)}
