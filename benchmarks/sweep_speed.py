"""A five-position sweep: our backend against lm-evaluation-harness's, on one loaded model."""

import logging
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from statistics import median

import torch
import typer
from lm_eval.api.instance import Instance
from lm_eval.models.huggingface import HFLM

from posbias.evaluation.sweep import Sweep, Trials
from posbias.experiments.runs.provenance import hardware
from posbias.models.loading import choose_device, device_name, load_model
from posbias.models.transformers_backend import TransformersBackend


def main(
    model: str = "HuggingFaceTB/SmolLM2-135M-Instruct",
    data: Path | None = None,
    items: int = 12,
    questions: int = 12,
    dtype: str = "float32",
    max_new_tokens: int | None = None,
    batches: str = "5,15,30,60",
    rounds: int = 3,
) -> None:
    """On generated lists, or on the questions in DATA. BATCHES are the harness's batch sizes.

    Ratios are taken within a round, since a shared machine's speed drifts between rounds.
    """
    logging.getLogger("lm_eval").setLevel(logging.ERROR)
    sweep = Sweep(model=model, items=items, limit=questions, max_new_tokens=max_new_tokens)
    trials = Trials(sweep.changed(data=data and str(data)), seed=0)
    prompts = [trial.prompt for trial in trials]
    decoding, encoder = trials.decoding, trials.encoder
    device = choose_device()
    loaded = load_model(model, None, device, dtype)

    def ours() -> list[str]:
        backend = TransformersBackend(loaded, encoder.tokenizer, chat=encoder.chat)
        found = backend.generate(prompts, decoding)
        return [completion.text for completion in sorted(found, key=lambda c: c.index)]

    def harness(batch_size: int) -> list[str]:
        options = {"until": list(decoding.stop), "max_gen_toks": decoding.max_new_tokens}
        requests = [
            Instance("generate_until", {}, (encoder.render(prompt), options), number)
            for number, prompt in enumerate(prompts)
        ]
        backend = HFLM(loaded, tokenizer=encoder.tokenizer, batch_size=batch_size)
        return backend.generate_until(requests, disable_tqdm=True)

    def without_stop(text: str) -> str:  # the harness cuts it off, and we keep it
        return min((text.partition(stop)[0] for stop in decoding.stop), key=len)

    contestants: dict[str, Callable[[], list[str]]] = {"posbias": ours}
    for size in map(int, batches.split(",")):
        contestants[f"lm-eval, batch {size}"] = partial(harness, size)
    expected = list(map(without_stop, ours()))  # also warms the model up
    seconds: dict[str, list[float]] = {name: [] for name in contestants}
    equal = {}
    for _ in range(rounds):
        for name, run in contestants.items():
            started = time.perf_counter()
            answers = run()
            seconds[name].append(time.perf_counter() - started)
            equal[name] = sum(without_stop(a) == e for a, e in zip(answers, expected, strict=True))
            # In 16 bits, the harness's own answers change with its batch size.
            if dtype == "float32" and equal[name] < len(prompts):
                raise SystemExit(f"{name} gave other answers")

    machine = f"{device_name(device)} ({hardware()}), {torch.get_num_threads()} threads"
    print(f"{model} in {dtype}, {len(prompts)} prompts; {machine}")
    for name, times in seconds.items():
        ratios = [theirs / own for theirs, own in zip(times, seconds["posbias"], strict=True)]
        ratio = f"{median(ratios):.2f} times ours ({min(ratios):.2f} to {max(ratios):.2f})"
        print(f"{name:18}{median(times):6.1f} s, {ratio}; {equal[name]} answers equal ours")


if __name__ == "__main__":
    typer.run(main)
