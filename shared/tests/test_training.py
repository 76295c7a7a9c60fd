"""The shared trainer, on MoICE's routers."""

import json

import pytest
import torch

from posbias.cures.moice_hooks import imbalance, moice, new_routers, train_routers
from posbias.errors import InputError
from posbias.models.encoding import PromptEncoder
from posbias.models.tiny import tiny_config, tiny_model, tiny_tokenizer
from posbias.tasks.reading.conversations import read_exchanges
from posbias.training import checkpoints
from posbias.training.objective import response_examples
from posbias.training.recipe import Recipe

ENCODER = PromptEncoder.for_model(tiny_tokenizer(), tiny_config("llama"), chat=False)
PAIRS = [("prompt " * n, "reply"[: 1 + n % 5] * n) for n in range(1, 9)]
EXAMPLES = response_examples(ENCODER, PAIRS)


def trained(folder, top_k=7, **changes):
    recipe = Recipe(**{"steps": 2, "batch_size": 8, "learning_rate": 0.01, **changes})
    model = tiny_model("llama")
    routers, losses = train_routers(model, EXAMPLES, recipe, folder, seed=0, top_k=top_k)
    assert all(map(torch.equal, model.parameters(), tiny_model("llama").parameters()))
    return torch.nn.utils.parameters_to_vector(routers.parameters()), losses


def test_training_equals_a_plain_loop_over_the_response_tokens(tmp_path):
    model = tiny_model("llama")
    routers, expected = new_routers(model.config, seed=0), []
    adam = torch.optim.AdamW(routers.parameters(), lr=0.01, weight_decay=0)
    with moice(model, routers):
        for _ in range(2):
            nats = []
            for prompt, reply in PAIRS:
                ids = torch.tensor(ENCODER.encode(prompt + reply))
                chances = model(ids[None]).logits[0, :-1].log_softmax(-1)
                nats.append(-chances.gather(1, ids[1:, None])[-len(reply) :])
            adam.zero_grad()
            (loss := torch.cat(nats).mean()).backward()
            torch.nn.utils.clip_grad_norm_(routers.parameters(), 1.0)
            adam.step()
            expected.append(loss.item() + 0.3 * 7)
    weights, losses = trained(tmp_path, micro_batch=2)
    assert losses == pytest.approx(expected, abs=1e-3)
    assert torch.allclose(
        weights, torch.cat([p.flatten() for p in routers.parameters()]), atol=1e-3
    )


def test_accumulation_changes_nothing_even_with_a_balancing_loss(tmp_path):
    whole, *split = (trained(tmp_path / str(n), top_k=3, micro_batch=n) for n in (8, 4, 1))
    for weights, losses in split:
        assert torch.allclose(weights, whole[0], atol=1e-3)
        assert losses == pytest.approx(whole[1], abs=1e-3)


def test_imbalance_is_one_for_an_even_choice_and_seven_for_a_single_one():
    even, single = torch.eye(7)[None, :, None], torch.eye(7)[None, [2] * 7, None]
    assert imbalance([torch.cat([even, single])], torch.ones(2, 7)).tolist() == pytest.approx(
        [1, 7]
    )
    assert imbalance([even], torch.eye(7)[:1]).item() == pytest.approx(7)


def test_a_kill_inside_a_checkpoint_resumes_to_the_unbroken_result(tmp_path, monkeypatch):
    def die_in_the_third(path, text):
        if path.parent.name == "checkpoint-3":
            (path.parent / "optimizer.pt").write_bytes(b"half")
            raise KeyboardInterrupt
        path.write_text(text)

    sizes = {"steps": 5, "batch_size": 4, "micro_batch": 2, "steps_per_checkpoint": 1}
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(checkpoints, "write_text", die_in_the_third)
        trained(tmp_path / "killed", **sizes)
    unbroken = trained(tmp_path / "whole", **sizes)
    for _ in range(2):  # the second time, nothing is left to do
        weights, losses = trained(tmp_path / "killed", **sizes)
        assert torch.equal(weights, unbroken[0])
        assert losses == unbroken[1]
    assert [path.name for path in (tmp_path / "killed").iterdir()] == ["checkpoint-5"]


@pytest.mark.parametrize("name", ["optimizer.pt", "model.safetensors", "trainer_state.json"])
def test_a_damaged_checkpoint_is_trained_again(tmp_path, capsys, name):
    weights, losses = trained(tmp_path)
    file, mark = tmp_path / "checkpoint-2" / name, tmp_path / "checkpoint-2" / "whole"

    def truncate():
        file.write_bytes(file.read_bytes()[:-50])
        mark.write_text("")  # as in checkpoints whose mark lists no files

    for damage in (truncate, file.unlink):
        damage()
        again = trained(tmp_path)
        assert torch.equal(again[0], weights) and again[1] == losses
        assert f"{name} is damaged or missing" in capsys.readouterr().err


def test_conversations_give_their_last_reply(tmp_path):
    said = [("system", "Be brief."), ("human", "Hi"), ("gpt", "Hello"), ("human", "Bye")]
    turns = [{"from": who, "value": text} for who, text in said]
    path = tmp_path / "chat.json"
    path.write_text(json.dumps([{"conversations": turns}, {"conversations": turns[:2]}]))
    assert list(read_exchanges(path)) == [("Be brief.\n\nHi", "Hello")]
    path.write_text('[{"conversations": ["Hi"]}]')
    with pytest.raises(InputError, match=r"chat\.json, record 1"):
        list(read_exchanges(path))
