"""Running a sweep into a folder, and resuming it."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack
from dataclasses import asdict
from pathlib import Path
from typing import Any

import torch

from posbias.backends.http_backend import HttpBackend, Server
from posbias.backends.interface import Backend
from posbias.backends.opening import answerer, open_backend
from posbias.console import progress, say
from posbias.data.questions import Split
from posbias.errors import InputError
from posbias.files import digest
from posbias.probe.grading import grade
from posbias.probe.sample_log import Sample, SampleLog
from posbias.probe.scores import Scores
from posbias.probe.settings import Sweep
from posbias.probe.trials import Trial, Trials
from posbias.rope.methods import READY_MADE, Method, layer_scales, trained_moice
from posbias.rope.patch import check_patchable


def method_of(sweep: Sweep, routers: Path | None) -> Method | None:
    if sweep.rope_scales:
        return layer_scales(sweep.rope_scales)
    if sweep.method == "moice" and routers:
        return trained_moice(routers)
    return READY_MADE[sweep.method] if sweep.method else None


def run_sweep(
    sweep: Sweep,
    folder: Path,
    *,
    seed: int,
    device: torch.device,
    split: Split = "test",
    batch_size: int = 64,
    routers: Path | None = None,
    backend: str | Server = "transformers",
    before_writing: Callable[[], None] = lambda: None,
) -> Scores:
    """Answer whatever `folder` lacks. Every input is checked before the folder is changed."""
    served, method = isinstance(backend, Server), method_of(sweep, routers)
    if served and method:
        raise InputError("RoPE scales cannot be applied through a server; see `posbias serve`")
    trials = Trials(sweep, seed, split, served=served)
    if method:
        check_patchable(
            trials.config, torch.tensor(sweep.rope_scales) if sweep.rope_scales else None
        )
    rope, chat = method and method.identity, trials.encoder.chat
    context = [*answerer(sweep, backend), rope, chat, asdict(trials.decoding)]

    def key(trial: Trial) -> str:
        return digest([context, trial.id, trial.position, trial.prompt])

    tokens = {key(trial): trials.prompt_tokens(trial) for trial in trials}
    log = SampleLog(folder)
    responses = log.responses(tokens)

    def sample(trial: Trial) -> Sample:
        response, ran_out = responses[key(trial)]
        return {
            "id": trial.id,
            "position": trial.position,
            "answers": trial.answers,
            "response": response,
            **grade(trial, response, ran_out, trials.decoding),
            "prompt_tokens": tokens[key(trial)],
            "key": key(trial),
        }

    in_flight: dict[int, Trial] = {}

    def unanswered() -> Iterator[str]:
        for index, trial in enumerate(t for t in trials if key(t) not in responses):
            in_flight[index] = trial
            yield trial.prompt

    with ExitStack() as stack:
        opened: Backend | None = None
        if isinstance(backend, Server):
            opened = HttpBackend(backend, sweep.model, chat=chat)
        elif len(responses) < len(tokens):
            options: dict[str, Any] = {"chat": chat, "method": method, "batch_size": batch_size}
            opened = stack.enter_context(open_backend(sweep, backend, device, **options))
        before_writing()
        if moved := log.begin(tokens):
            say(f"{moved} samples of other settings were moved to earlier-samples.jsonl")
        count = stack.enter_context(progress("answers", len(tokens), len(responses)))
        for completion in opened.generate(unanswered(), trials.decoding) if opened else ():
            trial = in_flight.pop(completion.index)
            responses[key(trial)] = completion.text, completion.ran_out
            log.append(sample(trial))
            count(1)

    # In the prompts' order, so that a resumed run leaves the same file as an unbroken one.
    log.rewrite(map(sample, trials))
    scores = Scores(items=trials.items, notes=trials.notes())
    for trial in trials:
        scores.add(sample(trial))
    return scores
