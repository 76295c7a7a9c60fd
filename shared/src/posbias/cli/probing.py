"""The work of `probe`, from the command line or from Python."""

import json
import time
from dataclasses import replace
from pathlib import Path
from typing import Any

from posbias.cli.options import whole_numbers
from posbias.cli.resolving import origin_of, subject_and_task
from posbias.console import say
from posbias.errors import InputError
from posbias.evaluation.evaluate import evaluate_into
from posbias.evaluation.lengths import lengths_in, with_tokens
from posbias.evaluation.scores import Scores
from posbias.evaluation.sweep import Sweep
from posbias.evaluation.trials import Trials
from posbias.files import atomic
from posbias.models.subject import Subject
from posbias.reports import grid_report, probe_report
from posbias.reports.command_report import Report
from posbias.tasks.task import Task


class Probe:
    """Making one checks the options. `given` holds them by name."""

    def __init__(self, given: dict[str, Any]) -> None:
        if given["items"] and given["tokens"]:
            raise InputError("give either --items or --tokens")
        self._unit, self._seed = "tokens" if given["tokens"] else "items", given["seed"]
        text = given[self._unit]
        lengths = [] if text is None else lengths_in(f"--{self._unit}", str(text))
        fewest = lengths[0] if given["items"] else None
        unsized = {"positions": None} if given["tokens"] else {}  # they may lie past the default
        subject, task = subject_and_task(given | {"items": fewest} | unsized)
        positions = whole_numbers("--positions", given["positions"])
        self._subject = replace(subject, batch_size=given["batch_size"])
        self._tasks = {
            n: with_tokens(subject, task, n, self._seed).changed(positions=positions)
            if given["tokens"]
            else task.changed(items=n)
            for n in lengths
        } or {task.items: task}

    def measure(self, out: Path) -> Report:
        """Several lengths get a folder each."""
        started, (*shorter, longest) = time.monotonic(), self._tasks.values()
        if not shorter:
            return self._at_one_length(longest, out)
        Trials(longest, self._seed, "test", self._subject).check()
        _drop_reports(out)
        by_length = {}
        for length, task in self._tasks.items():
            say(f"{length:,} {self._unit}")
            folder = out / f"{length}-{self._unit}"
            by_length[length] = self._at_one_length(task, folder)
            by_length[length].write(folder)
        origin = origin_of(self._subject, started)
        return grid_report.grid_report(
            by_length, self._unit, Sweep.of(self._subject, longest), origin
        )

    def write_prompts(self, out: Path) -> str:
        """Returns a summary for the terminal."""
        lengths = []
        notes: dict[str, None] = {}
        with atomic(out / "prompts.jsonl") as file:
            for task in self._tasks.values():
                for trial in (trials := Trials(task, self._seed, "test", self._subject)):
                    lengths.append(tokens := trials.prompt_tokens(trial))
                    prompt = trials.encoder.render(trial.prompt) if tokens else trial.prompt
                    row = {**trial.as_asked, "prompt": prompt, "prompt_tokens": tokens}
                    file.write(json.dumps(row).encode() + b"\n")
                notes |= dict.fromkeys(trials.notes)
        counts = f"{len(lengths)} prompts."
        if known := list(filter(None, lengths)):
            counts = f"{len(known)} prompts of {sum(known)} tokens; the longest has {max(known)}."
        return "\n".join([counts, *notes, f"Prompts: {out / 'prompts.jsonl'}"])

    def _at_one_length(self, task: Task, out: Path) -> probe_report.ProbeReport:
        subject, seed, started = self._subject, self._seed, time.monotonic()
        scores = evaluate_into(out, subject, task, "test", seed, lambda: _drop_reports(out))
        retrieved = _as_retrieved(subject, task, seed, out) if task.is_log else None
        origin = origin_of(subject, started)
        return probe_report.probe_report(
            out, Sweep.of(subject, task), seed, scores, origin, retrieved
        )


def _as_retrieved(subject: Subject, task: Task, seed: int, out: Path) -> Scores:
    say("Asking in the retriever's own order")
    task = task.changed(as_retrieved=True, positions=None)
    return evaluate_into(out / "retrieved", subject, task, "test", seed)


def _drop_reports(out: Path) -> None:
    """An interrupted run must not leave another run's summary."""
    for name in (*probe_report.FILES, *grid_report.FILES):
        (out / name).unlink(missing_ok=True)
