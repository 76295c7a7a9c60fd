"""The work of `probe`, from the command line or from Python."""

import json
import time
from dataclasses import replace
from pathlib import Path

from posbias.cli.option_groups import ProbeOptions
from posbias.cli.resolving import Handed, check_folder, origin_of, subject_and_task
from posbias.console import say
from posbias.errors import InputError
from posbias.evaluation.evaluate import evaluate_into
from posbias.evaluation.grading import whole_answers
from posbias.evaluation.lengths import with_tokens
from posbias.evaluation.scores import Scores
from posbias.evaluation.sweep import Sweep
from posbias.evaluation.trials import Trials
from posbias.files import atomic
from posbias.models.http_backend import Server
from posbias.models.interface import Usage
from posbias.models.subject import Subject
from posbias.output_folder import owning
from posbias.reports import grid_report, probe_report
from posbias.reports.bill import JUDGE, Estimator, Tally
from posbias.reports.gate import gate_of
from posbias.tasks.task import Task

COMMAND = probe_report.ProbeReport.command


class Probe:
    """Making one checks the options, and writes nothing."""

    def __init__(self, options: ProbeOptions, handed: Handed = None) -> None:
        check_folder(options, COMMAND)
        if options.items and options.tokens:
            raise InputError("give either --items or --tokens")
        if options.max_gap is not None and options.positions and len(set(options.positions)) < 2:
            raise InputError("--max-gap needs at least two --positions")
        self._options = options
        self._out = options.out
        self._seed = options.seed
        self._unit = "tokens" if options.tokens else "items"
        subject, task = subject_and_task(
            options,
            handed,
            items=min(options.items) if options.items else None,
            positions=None if options.tokens else options.positions,  # items are not yet known
        )
        if options.rope_scales:
            subject = _scaled(subject, options.rope_scales, options.dry_run)
        self._subject = replace(subject, batch_size=options.batch_size)

        self._tasks: dict[int, Task] = {}
        for tokens in sorted(options.tokens or ()):
            filled = with_tokens(subject, task, tokens, options.seed)
            self._tasks[tokens] = filled.changed(positions=options.positions)
        for items in sorted(options.items or ()):
            self._tasks[items] = task.changed(items=items)
        self._tasks = self._tasks or {task.items: task}

    def measure(self) -> probe_report.ProbeReport | grid_report.GridReport:
        """Ask what the folder lacks, and write the report."""
        options = self._options
        with owning(self._out, COMMAND):
            report = self._at_every_length(self._out)
            if isinstance(report, grid_report.GridReport):
                by_length = {f"{n:,} {self._unit}": r.scores for n, r in report.by_length.items()}
            else:
                by_length = {"": report.scores}
            gate = gate_of(by_length, options.min_accuracy, options.max_gap)
            report = report.with_bill_and_gate(gate, bool(options.judge))
            report.write(self._out)
        return report

    def _at_every_length(self, out: Path) -> probe_report.ProbeReport | grid_report.GridReport:
        """Several lengths get a folder each."""
        started = time.monotonic()
        *shorter, longest = self._tasks.values()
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

    def write_prompts(self) -> str:
        """Returns a summary for the terminal."""
        out = self._out
        lengths = []
        notes: dict[str, None] = {}
        with owning(out, COMMAND), atomic(out / "prompts.jsonl") as file:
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
        bill = self._bill() if isinstance(self._subject.backend, Server) else []
        return "\n".join([counts, *bill, *notes, f"Prompts: {out / 'prompts.jsonl'}"])

    def _bill(self) -> list[str]:
        tasks = list(self._tasks.values())
        tasks += [_in_retrieved_order(task) for task in tasks if task.is_log]
        passes = [Trials(task, self._seed, "test", self._subject) for task in tasks]
        may_grow = not self._options.max_new_tokens
        estimator = Estimator(self._subject, chat=passes[0].encoder.chat, may_grow=may_grow)
        expected = Usage()
        for trials in passes:
            tally = Tally()
            for trial in trials:
                tally.add(trial.prompt)
            expected += estimator.expected(tally, whole_answers(trials))
        return estimator.lines(expected) + ([JUDGE] if self._options.judge else [])

    def _at_one_length(self, task: Task, out: Path) -> probe_report.ProbeReport:
        subject, seed = self._subject, self._seed
        started = time.monotonic()
        scores = evaluate_into(out, subject, task, "test", seed, lambda: _drop_reports(out))
        retrieved = _as_retrieved(subject, task, seed, out) if task.is_log else None
        origin = origin_of(subject, started)
        return probe_report.probe_report(
            out, Sweep.of(subject, task), seed, scores, origin, retrieved
        )


def _scaled(subject: Subject, path: Path, is_dry_run: bool) -> Subject:
    from posbias.models.scales_file import read_scales

    if not subject.has_weights:
        raise InputError("RoPE scales cannot be applied through a server; see `posbias serve`")
    file = read_scales(path)
    if subject.loaded:
        file.check_model(subject.loaded[0])
    elif not is_dry_run:
        file.check_stored(subject.source.model, subject.source.revision)
    scaled = subject.scaled(file.scales)
    return replace(scaled, source=subject.source.changed(rope_scales=file.scales))


def _as_retrieved(subject: Subject, task: Task, seed: int, out: Path) -> Scores:
    say("Asking in the retriever's own order")
    return evaluate_into(out / "retrieved", subject, _in_retrieved_order(task), "test", seed)


def _in_retrieved_order(task: Task) -> Task:
    return task.changed(as_retrieved=True, positions=None)


def _drop_reports(out: Path) -> None:
    """An interrupted run must not leave another run's summary."""
    for name in (*probe_report.FILES, *grid_report.FILES):
        (out / name).unlink(missing_ok=True)
