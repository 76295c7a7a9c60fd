from pathlib import Path

import jax
import numpy as np
import pytest

from emergence_theory.cli import main
from emergence_theory.network import training
from emergence_theory.network.setup import Setup
from emergence_theory.network.steps import advance, start
from emergence_theory.network.training import Checkpoint
from posbias.errors import InputError
from posbias.experiments.runs.run import PendingRun

SHORT = {"steps": 9, "test_sequences": 100, "residual": True}


@pytest.fixture(autouse=True)
def frequent_checkpoints(monkeypatch):
    monkeypatch.setattr(training, "STEPS_PER_CHECKPOINT", 3)


def arrays(folder):
    with np.load(folder / "checkpoint.npz") as stored:
        return np.concatenate([stored[name].ravel() for name in stored if name != "notes"])


def test_a_run_killed_while_saving_resumes_to_the_same_weights(tmp_path, monkeypatch):
    unbroken, broken = (PendingRun(Setup(**SHORT), 0, tmp_path / name) for name in "ab")
    [expected] = training.train([unbroken])
    save, taken = np.savez, []

    def dying(file, *arrays, notes):
        if '"step": 6' in notes:
            file.write(b"half a checkpoint")
            raise KeyboardInterrupt
        save(file, *arrays, notes=notes)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(np, "savez", dying)
        list(training.train([broken]))
    monkeypatch.setattr(training, "advance", lambda *a: taken.append(a[-2:]) or advance(*a))
    [resumed] = training.train([broken])
    assert taken == [(3, 6), (6, 9)]
    assert resumed.result == expected.result
    assert (arrays(broken.folder) == arrays(unbroken.folder)).all()


def test_networks_side_by_side_equal_networks_alone(tmp_path):
    variants = [
        {},
        {"mask": "window:5", "encoding": "decay"},
        {"vocabulary": "fixed", "answers": "ends"},
    ]
    setups = [Setup(**SHORT, **variant, data_scale="variance") for variant in variants]
    alone, together = (
        [PendingRun(setup, seed, tmp_path / f"{name}{seed}") for seed, setup in enumerate(setups)]
        for name in "ab"
    )
    problem, state = start(setups[0], 0)  # one of them is ahead, as after a kill
    [(state, _)] = advance(setups[0].shape, [problem], [state], 0, 3)
    Checkpoint(state, step=3).save(together[0].folder)
    list(training.train(alone, side_by_side=1))
    list(training.train(together, side_by_side=3))
    for one, other in zip(alone, together, strict=True):
        assert arrays(other.folder) == pytest.approx(arrays(one.folder), abs=1e-4)
    assert arrays(alone[0].folder) != pytest.approx(arrays(alone[1].folder), abs=1e-4)


def test_a_damaged_checkpoint_is_named(tmp_path):
    (tmp_path / "checkpoint.npz").write_bytes(b"PK\x03\x04 cut")
    with pytest.raises(InputError, match=r"checkpoint.npz: damaged"):
        list(training.train([PendingRun(Setup(**SHORT), 0, tmp_path)]))


def test_train_prints_three_gaps_and_learns_a_planted_bias(command, monkeypatch):
    monkeypatch.setattr(training, "STEPS_PER_CHECKPOINT", 1000)
    options = [
        "--residual",
        "--encoding",
        "sinusoidal",
        "--answers",
        "last",
        "--data-scale",
        "variance",
    ]
    code, output = command(
        main, "train", *options, "--steps", 1500, "--test-sequences", 1000, "--out", "o"
    )
    gaps = {
        line.split()[0]: float(line.split()[1])
        for line in output.splitlines()
        if line[:6] in ("first-", "middle")
    }
    assert code == 0
    assert gaps == pytest.approx(
        {"first-middle": 0, "first-last": -0.55, "middle-last": -0.55}, abs=0.1
    )
    assert Path("o/gaps.csv").read_text().startswith("gap,value\nfirst-middle,")


def test_train_refuses_an_unknown_mask(command):
    code, output = command(main, "train", "--mask", "window:0", "--out", "o")
    assert code == 1
    assert "unknown mask 'window:0'" in output


@pytest.mark.gpu
def test_a_gpu_takes_the_cpus_steps():
    if jax.default_backend() == "cpu":
        pytest.skip("JAX sees no accelerator")
    setup, losses = Setup(residual=True, encoding="rope", data_scale="variance"), []
    for device in (jax.devices("cpu")[0], jax.devices()[0]):
        with jax.default_device(device):
            problem, state = start(setup, 0)
            losses.append(advance(setup.shape, [problem] * 2, [state] * 2, 0, 20)[1][1])
    assert losses[1] == pytest.approx(losses[0], rel=1e-4)
