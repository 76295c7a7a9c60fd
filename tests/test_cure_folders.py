"""`rerank`, `vote`, `pear` and parallel documents: compared, saved, and loaded as measured."""

import json
import shutil
from pathlib import Path

import pytest
from transformers import AutoModelForSequenceClassification

import position_bias
from posbias.cures.pear import PEAR
from posbias.cures.registry import CURES
from posbias.cures.rerank import Rerank
from posbias.cures.vote import Vote
from posbias.errors import InputError
from posbias.evaluation.sweep import Sweep, Trials
from posbias.experiments.runs.store import RunStore
from posbias.models.tiny import tiny_config, tiny_tokenizer
from position_bias.cure_folder import write_cure
from position_bias.methods import Config, declare

PARALLEL = f"{Path(__file__).parents[1]}/examples/parallel_documents.py:ParallelDocuments"
LISTS = {"items": 3, "limit": 2, "max_new_tokens": 4}


def test_each_gives_its_measured_responses_from_a_folder_that_was_moved(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    config = tiny_config("llama:1", num_labels=1, pad_token_id=1)
    AutoModelForSequenceClassification.from_config(config).save_pretrained("ranker")
    tokenizer = tiny_tokenizer()
    tokenizer.pad_token = tokenizer.eos_token
    tokenizer.save_pretrained("ranker")
    pear = PEAR(probes=((4, 4),), steps=3, batch_size=2, tokens=4, learning_rate=0.2)
    methods = [Rerank(ranker="ranker", examples=1), Vote(), pear, PARALLEL]
    position_bias.compare("tiny:llama", methods=methods, out="out", **LISTS)

    config = Config(**json.loads(Path("out/result.json").read_text())["settings"])
    prompts = [trial.parts for trial in Trials(config.task, 0)]
    store, all_responses = RunStore(Path("out")), set()
    for name, method in declare(config).items():
        (run,) = store.finished([method.test])
        samples = map(json.loads, (run.folder / "samples.jsonl").read_text().splitlines())
        measured = tuple(sample["response"] for sample in samples)
        all_responses.add(measured)
        if method.cures:
            write_cure(Path("made"), name, method, config.task, store)
            folder = shutil.move("made", f"moved-{len(all_responses)}")
            own = [CURES.load(PARALLEL)]
            answer = position_bias.load_answerer(folder, cures=own, max_new_tokens=4)
            assert tuple(answer(prompts)) == measured, name
    assert len(all_responses) == 5


def test_a_vote_is_timed_whole_and_loads_around_a_function(tmp_path):
    batches = []

    def blind_in_the_middle(texts):
        batches.append(len(texts))
        for text in texts:
            pairs = json.loads(text[text.index("{") : text.index("}") + 1])
            key = text.split('Key: "')[1].split('"')[0]
            yield "no" if list(pairs).index(key) == 4 else pairs[key]

    found = position_bias.compare(blind_in_the_middle, items=9, limit=100, methods=["vote"])
    assert found.recommended == "vote" and batches[-1] == 5
    found.save(tmp_path)
    trials = list(Trials(Sweep(model="tiny:llama", items=9, limit=3, positions=(5,)), 0))
    answer = position_bias.load_answerer(tmp_path / "cure", blind_in_the_middle)
    assert answer([trial.parts for trial in trials]) == [trial.answers[0] for trial in trials]
    with pytest.raises(InputError, match=r"see position_bias\.load_answerer"):
        position_bias.load_arranger(tmp_path / "cure")
