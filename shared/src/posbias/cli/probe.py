"""The work of `probe`, from the command line or from Python."""

import json
import time
from collections.abc import Collection, Iterable
from dataclasses import replace
from functools import cached_property
from pathlib import Path

from posbias.cli.option_groups import ProbeOptions
from posbias.cli.resolving import Handed, check_folder, origin_of, subject_and_sweep
from posbias.console import say
from posbias.errors import InputError
from posbias.evaluation.evaluate import evaluate_into, supersede_answers
from posbias.evaluation.grading import whole_answers
from posbias.evaluation.lengths import with_tokens
from posbias.evaluation.orders import Reorderings, changes_into
from posbias.evaluation.sweep import Sweep, Trials
from posbias.files import atomic, digest
from posbias.models.http_backend import HttpBackend
from posbias.models.http_client import Server
from posbias.models.metering import Meter, stored_usage
from posbias.models.subject import Subject
from posbias.output_folder import owning
from posbias.reports import grid_report, orders_report, probe_report
from posbias.reports.bill import JUDGE, Estimator, Tally
from posbias.reports.gate import Gate, gate_of
from posbias.reports.grid_report import GridReport
from posbias.reports.orders_report import OrdersReport
from posbias.reports.probe_report import ProbeReport
from posbias.tasks.reading.question_file import NothingToScore
from posbias.tasks.task import Task, TaskSettings, open_task

COMMAND = ProbeReport.command
NO_GATE = (
    "--min-accuracy and --max-gap need an accuracy, so they cannot judge this log. Without them, "
    "`probe` tells how often the order changes its answers"
)
ONE_LENGTH = (
    "These questions keep their own passages, up to the largest --items; "
    "--positions and --tokens need a gold passage."
)

AnyReport = ProbeReport | GridReport | OrdersReport


class Probe:
    """Making one checks the options, and writes nothing."""

    def __init__(self, options: ProbeOptions, handed: Handed = None) -> None:
        check_folder(options, COMMAND)
        if options.items and options.tokens:
            raise InputError("give either --items or --tokens")
        if options.max_gap is not None and options.positions and len(set(options.positions)) < 2:
            raise InputError("--max-gap needs at least two --positions")
        self._options = options
        self._has_gate = options.min_accuracy is not None or options.max_gap is not None
        self._out = options.out
        self._seed = options.seed
        self._unit = "tokens" if options.tokens else "items"
        subject, sweep = subject_and_sweep(
            options,
            handed,
            items=min(options.items) if options.items else None,
            positions=None if options.tokens else options.positions,  # items are not yet known
        )
        if options.rope_scales:
            subject = _scaled(subject, options.rope_scales, options.dry_run)
        self._subject = replace(subject, batch_size=options.batch_size)

        self._tasks: dict[int, Task] = {}  # by length. Empty: nothing can be scored
        self._reorderings: Reorderings | None = None
        self._why_not_scored = ""
        settings = TaskSettings.part_of(sweep)
        try:
            self._tasks = self._by_length(open_task(settings))
        except NothingToScore as error:
            self._reorderings = self._others(settings, ())
            if not self._reorderings:
                raise
            if self._has_gate:
                raise InputError(f"{error} {NO_GATE}") from None
            self._why_not_scored = str(error)
        else:
            *_, longest = self._tasks.values()
            if longest.is_log:
                scored = [question.id for question in longest.questions_in("test", self._seed)]
                self._reorderings = self._others(settings, scored)
        self._passes = self._passes_of(self._tasks.values())

    def measure(self) -> AnyReport:
        """Ask what the folder lacks, and write the report."""
        options = self._options
        with owning(self._out, COMMAND):
            report = self._billed_report() if options.url or options.judge_url else self._report()
            if self._has_gate:
                report = report.with_gate(self._gate(report))
            report.write(self._out)
        return report

    def _report(self) -> AnyReport:
        if not self._reorderings:
            return self._at_every_length()
        if not self._tasks:
            return self._in_other_orders(self._reorderings)
        self._reorderings.check()  # before the other answers, which may take hours
        report = self._at_every_length()
        return orders_report.with_orders(report, self._in_other_orders(self._reorderings))

    def _billed_report(self) -> AnyReport:
        sweeps = [Sweep.of(self._subject, trials.task).model_dump() for trials in self._passes]
        key = digest([sweeps, self._seed])
        with self._meter.running_into(self._out, key):
            if self._has_gate and self._options.url and (self._out / "report.html").exists():
                self._start_anew()
            report = self._report()
        return report.with_bill(stored_usage(self._out, key))

    def _start_anew(self) -> None:
        """A gate judges today's model, and a server's name cannot show new weights."""
        trials = self._passes[-1]
        trials.check()
        with self._subject.open(chat=trials.encoder.chat) as backend:
            assert isinstance(backend, HttpBackend)
            backend.short_reply(next(iter(trials)).prompt)  # if this fails, the folder stays
        supersede_answers(self._out)
        _drop_reports(self._out)

    @cached_property
    def _meter(self) -> Meter:
        return Meter()

    def _by_length(self, task: Task) -> dict[int, Task]:
        options = self._options
        tasks = {}
        for tokens in sorted(options.tokens or ()):
            with self._meter.running():
                filled = with_tokens(self._subject, task, tokens, options.seed)
            tasks[tokens] = filled.changed(positions=options.positions)
        for items in sorted(options.items or ()):
            tasks[items] = task.changed(items=items)
        tasks = tasks or {task.items: task}
        *_, longest = tasks.values()
        if longest.is_log and not any(longest.questions_in("test", self._seed)):
            raise NothingToScore(
                " ".join([f"{task.name}: has no question to score.", *longest.notes()])
            )
        return tasks

    def _others(self, settings: TaskSettings, scored: Collection[str]) -> Reorderings | None:
        """The logged questions that are not `scored`, if there are any. They get one length."""
        items = max(self._options.items) if self._options.items else None
        others = Reorderings(settings.changed(items=items), self._seed, self._subject, scored)
        return others if any(others) else None

    def _gate(self, report: AnyReport) -> Gate:
        if isinstance(report, GridReport):
            by_length = {f"{n:,} {self._unit}": r.scores for n, r in report.by_length.items()}
        else:
            assert isinstance(report, ProbeReport)
            by_length = {"": report.scores}
        return gate_of(by_length, self._options.min_accuracy, self._options.max_gap)

    def _in_other_orders(self, trials: Reorderings) -> OrdersReport:
        say("Asking the questions that cannot be scored in several orders")
        options, subject, out = self._options, self._subject, self._out
        started = time.monotonic()
        folder = out / orders_report.FOLDER
        changes = changes_into(folder, subject, trials, lambda: _drop_reports(out))
        if self._why_not_scored:
            changes.notes.append(self._why_not_scored.replace("were skipped", "were not scored"))
        if options.tokens or options.positions or len(options.items or ()) > 1:
            changes.notes.append(ONE_LENGTH)
        origin = origin_of(subject, started)
        return orders_report.orders_report(
            changes, Sweep.of(subject, trials.task), self._seed, origin
        )

    def _passes_of(self, tasks: Iterable[Task]) -> list[Trials]:
        """Those of `tasks`, and then the one in other orders."""
        passes = [Trials(task, self._seed, "test", self._subject) for task in tasks]
        return [*passes, self._reorderings] if self._reorderings else passes

    def _at_every_length(self) -> ProbeReport | GridReport:
        """Several lengths get a folder each."""
        out = self._out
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
            for trials in self._passes:
                for trial in trials:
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
        passes = self._passes_of(tasks)
        may_grow = not self._options.max_new_tokens
        estimator = Estimator(self._subject, chat=passes[0].encoder.chat, may_grow=may_grow)
        expected = self._meter.usage  # a run finds the lengths of --tokens again
        for trials in passes:
            tally = Tally()
            for trial in trials:
                tally.add(trial.prompt)
            expected += estimator.expected(tally, whole_answers(trials))
        return estimator.lines(expected, self._meter.usage) + (
            [JUDGE] if self._options.judge else []
        )

    def _at_one_length(self, task: Task, out: Path) -> ProbeReport:
        subject, seed = self._subject, self._seed
        started = time.monotonic()
        scores = evaluate_into(out, subject, task, "test", seed, lambda: _drop_reports(out))
        retrieved = None
        if task.is_log:
            say("Asking in the retriever's own order")
            as_retrieved = _in_retrieved_order(task)
            retrieved = evaluate_into(out / "retrieved", subject, as_retrieved, "test", seed)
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


def _in_retrieved_order(task: Task) -> Task:
    return task.changed(as_retrieved=True, positions=None)


def _drop_reports(out: Path) -> None:
    """An interrupted run must not leave another run's summary."""
    for name in (*probe_report.FILES, *grid_report.FILES, *orders_report.FILES):
        (out / name).unlink(missing_ok=True)
