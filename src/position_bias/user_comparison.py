"""`compare`: say the cost, measure the bias, try the cures, and keep the best."""

import shutil
import time
import traceback
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from math import ceil, inf
from pathlib import Path

from lpes.search.settings import Strategy
from posbias.cli.resolving import check_folder, origin_of, subject_and_task
from posbias.console import say
from posbias.cures.moice import RouterTraining
from posbias.cures.registry import chain_label
from posbias.errors import InputError
from posbias.evaluation.evaluate import REUSED, SAMPLES, met_a_refusal
from posbias.evaluation.sweep import Sweep, Trials
from posbias.experiments.runs.run import RECORD, Compute, Run, read_record
from posbias.experiments.runs.store import RunStore
from posbias.files import set_aside
from posbias.journal import Journal
from posbias.models.function_backend import Respond
from posbias.models.http_backend import HttpBackend
from posbias.models.http_client import Server
from posbias.models.identity import check_weights
from posbias.models.metering import Meter
from posbias.models.subject import Subject
from posbias.output_folder import owning
from posbias.settings import given_fields, validate
from posbias.tasks.task import Task
from posbias.text_files import say_once
from position_bias.bill import expected_bill, used_by
from position_bias.cli import CompareOptions
from position_bias.cure_folder import write_cure
from position_bias.findings import findings
from position_bias.forecast import Forecast, has_teacher
from position_bias.methods import BASE, Config, Method, all_methods, declare, needs_train_split
from position_bias.report import CURE, FILES, ComparisonReport, comparison_report, failure_lines
from position_bias.side_effects import held_out_passages

COMMAND = ComparisonReport.command
BIAS = "bias"  # the folder of the measurement that finds the teacher's position
# MoICE's own batch of 128 would take more questions than most files have.
ROUTERS = RouterTraining(recipe=RouterTraining().recipe.changed(batch_size=8))


def compare_cures(
    options: CompareOptions,
    respond: Respond | None = None,
    cures: Mapping[str, Mapping[str, object]] | None = None,
    model_is_a_copy: bool = False,
) -> ComparisonReport | None:
    """A dry run gives None. Python may also give a function that answers, and cures' options."""
    out = options.out
    started = time.monotonic()
    check_folder(options, COMMAND)
    subject, task = subject_and_task(options, respond, test_split_only=options.task != "kv")
    task = task.changed(as_retrieved=True) if task.is_log else task
    config = _config(options, subject, task, cures or {})
    if config.text or subject.has_weights:  # refuses a bad text before any work
        held_out_passages(task, Path(config.text) if config.text else None, config.passages)
    methods, failures = _applicable(declare(config), subject)
    store = RunStore(out, Compute(subject.backend, subject.devices))
    if _can_test_on_train_split(config, methods, store):
        task = task.changed(tests_on_train_split=True)
        config = config.changed(task=Sweep.of(subject, task))
        methods = {name: method for name, method in declare(config).items() if name in methods}
    has_position = options.teacher_position or options.teacher_reads == "gold"
    needs_teacher = not has_position and any(map(has_teacher, methods.values()))
    forecast = Forecast(config, subject, task, methods, needs_teacher)
    forecast.note_finished(methods, store)
    print(forecast, flush=True)
    is_served = isinstance(subject.backend, Server)
    if options.dry_run:
        if is_served:
            print(expected_bill(config, subject, task, forecast.order))
        return None

    if subject.has_weights:
        check_weights(subject.source.model, subject.source.revision)
    with owning(out, COMMAND):
        with Meter().running_into(out, methods[BASE].test.key):
            _reopen_for_another_model(subject, task, methods, store)
        if earlier := set_aside(out, [CURE, *FILES]):
            say(f"The last report was moved to {earlier}")
        report = None
        notes = _on_the_retriever(task)
        skipped: dict[str, float] = {}  # the minutes of each
        for number, name in enumerate(forecast.order, 1):
            spent = (time.monotonic() - started) / 60
            needed = forecast.minutes(name)
            if name != BASE and needed and spent + needed > (options.budget or inf):
                skipped[name] = needed
            else:
                left = forecast.minutes(*forecast.order[number - 1 :])
                said = f"; about {ceil(left)} min for the rest" if left and name != BASE else ""
                label = "The base model" if name == BASE else methods[name].label
                say(f"[{number}/{len(methods)}] {label}{said}")
                began = time.monotonic()
                with _noting_failure(name, failures):
                    # On resuming, it is known at once, and so are the trainings that finished.
                    known = (out / BIAS / SAMPLES).exists()
                    if needs_teacher and (known or has_teacher(methods[name])):
                        config = _with_teacher(config, subject, task, out / BIAS)
                        methods = {n: m for n, m in declare(config).items() if n in methods}
                        needs_teacher = False
                        forecast.note_finished(methods, store)
                    with Meter().running_into(out, methods[name].test.key):
                        _complete(name, config, store)
                    _check_same_model(methods[name], methods[BASE], store)
                    forecast.note_time(name, time.monotonic() - began)

            # After each one, so that a user can stop early.
            runs = [run for method in methods.values() for run in method.runs]
            if len(found := findings(methods, store.lookup(runs), "guarded")) > 1:
                most_rise = options.max_perplexity_rise
                origin = origin_of(subject, started)
                unfinished = [n for n in methods if n not in found and n not in skipped]
                remarks = [*failure_lines(failures), *_over_budget(skipped)]
                usage = used_by(methods.values(), store) if is_served else None
                report = comparison_report(
                    out,
                    config,
                    found,
                    failures,
                    notes,
                    remarks,
                    unfinished,
                    most_rise,
                    origin,
                    usage,
                )
                shutil.rmtree(out / CURE, ignore_errors=True)
                if chosen := report.recommended:
                    start = subject.source
                    write_cure(out / CURE, chosen, methods[chosen], start, store, model_is_a_copy)
                report.write(out)
        if report is None:
            causes = [*failure_lines(failures), *_over_budget(skipped)]
            raise InputError(f"no cure could be tried. {' '.join(causes)}")
        return report


@contextmanager
def _noting_failure(name: str, failures: dict[str, str]) -> Iterator[None]:
    """The other cures go on after one fails. Without the base model, nothing does."""
    try:
        yield
    except Exception as error:
        if name == BASE:
            raise
        if isinstance(error, InputError | OSError):
            failures[name] = str(error)
        else:
            failures[name] = repr(error)
            traceback.print_exc()  # for the cure's author
        say(f"{chain_label(name)} could not be made: {failures[name]}")


def _reopen_for_another_model(
    subject: Subject, task: Task, methods: dict[str, Method], store: RunStore
) -> None:
    """A run's key cannot know which model stands behind a server's name today."""
    if not (named := _served_models(methods[BASE], store)):
        return
    trials = Trials(task, 0, "test", subject)
    with subject.open(chat=trials.encoder.chat) as backend:
        assert isinstance(backend, HttpBackend)
        served = backend.short_reply(next(iter(trials)).prompt).served_model
    if served and served not in named:
        for method in methods.values():
            _reopen(method.runs, store)
    else:
        say_once(REUSED)


def _check_same_model(method: Method, base: Method, store: RunStore) -> None:
    """If the server changed its model meanwhile, the difference would pass for the cure's gain."""
    named = _served_models(base, store)
    own = _served_models(method, store)
    if named and own and named.isdisjoint(own):
        _reopen(method.runs, store)
        raise InputError(
            f"the server answered it with {min(own)!r}, and the base model's prompts with "
            f"{min(named)!r}"
        )


def _served_models(method: Method, store: RunStore) -> set[str]:
    records = store.lookup([method.test])
    return {name for record in records for name in record.result.get("served_models", ())}


def _reopen(runs: list[Run], store: RunStore) -> None:
    """They run again, and keep those of their answers that still hold."""
    for run in runs:
        (store.folder(run) / RECORD).unlink(missing_ok=True)


def _with_teacher(config: Config, subject: Subject, task: Task, folder: Path) -> Config:
    from pos2distill.user_training import measure_bias

    best, _ = measure_bias(subject, task, folder, config.seed)
    return config.changed(teaching=config.teaching.changed(teacher_position=best))


def _complete(name: str, config: Config, store: RunStore) -> None:
    method = declare(config)[name]
    twin = declare(_as_first_released(config))[name]
    for run, released in zip(method.runs, twin.runs, strict=True):
        store.released.adopt_twin(run, released)
    for fit in method.test.needs:
        _fit_again_if_refused(fit, method, store)
    if _was_refused(store.folder(method.test)):
        _reopen([method.test], store)
    store.complete([method.test, method.side_effects])


def _was_refused(folder: Path) -> bool:
    """Whether a server refused a prompt of this run. It may have been mended since."""
    journals = (Journal(path, ("flags",)) for path in folder.rglob(SAMPLES))
    return any(met_a_refusal(sample) for j in journals for sample in j.entries.values())


def _fit_again_if_refused(fit: Run, method: Method, store: RunStore) -> None:
    """If the cure then comes out otherwise, what was measured under it no longer holds."""
    folder = store.folder(fit)
    earlier = folder / f"refused-{RECORD}"  # it outlasts a kill
    if not earlier.exists():
        if not (store.record(fit) and _was_refused(folder)):
            return
        (folder / RECORD).rename(earlier)
    store.complete([fit])
    if read_record(earlier).result != read_record(folder / RECORD).result:
        for run in method.runs[method.runs.index(fit) + 1 :]:
            shutil.rmtree(store.folder(run), ignore_errors=True)
    earlier.unlink()


def _over_budget(skipped: Mapping[str, float]) -> list[str]:
    named = [f"{chain_label(name)} (about {minutes:.0f} min)" for name, minutes in skipped.items()]
    return [f"These did not fit into --budget: {', '.join(named)}."] if named else []


def _config(
    options: CompareOptions, subject: Subject, task: Task, cures: Mapping[str, Mapping[str, object]]
) -> Config:
    Trials(task, options.seed, "test", subject).check()
    if (options.teacher_position or 1) > task.items:
        raise InputError(f"there is no position {options.teacher_position} among {task.items}")
    fields = {
        "task": Sweep.of(subject, task),
        "methods": all_methods(task.kind) if options.methods is None else options.methods,
        "cures": cures,
        "options": options.option or {},
        "strategy": given_fields(Strategy, options),
        "routers": ROUTERS,
        "text": options.text and str(options.text),
        "seed": options.seed,
    }
    if subject.has_weights:
        from pos2distill.user_training import user_teaching  # a server needs no torch

        fields["teaching"] = user_teaching(options, subject, task)
    return validate(Config, fields)


def _can_test_on_train_split(config: Config, methods: dict[str, Method], store: RunStore) -> bool:
    """If no cure learns from it. A folder that has only used the test split goes on with that."""
    if not config.task.test_split_only or any(needs_train_split(n) for n in methods if n != BASE):
        return False
    records = store.records()

    def has_base(config: Config) -> bool:
        return declare(config)[BASE].test.record_among(records) is not None

    wider = config.changed(task=config.task.changed(tests_on_train_split=True))
    return has_base(wider) or not (has_base(config) or has_base(_as_first_released(config)))


def _as_first_released(config: Config) -> Config:
    """With the defaults that the same command line had then."""
    recipe = config.teaching.recipe
    teaching = config.teaching.changed(recipe=recipe.changed(micro_batch=recipe.micro_batch or 1))
    return config.changed(task=config.task.changed(scoring="papers"), teaching=teaching)


def _applicable(
    methods: dict[str, Method], subject: Subject
) -> tuple[dict[str, Method], dict[str, str]]:
    """Those that can apply, and why each of the others cannot. That is said before the cost."""
    obstacles = {
        name: cause
        for name, method in methods.items()
        if (cause := next(filter(None, (t.cure.obstacle(subject) for t in method.cures)), None))
    }
    if len(obstacles) == len(methods) - 1:
        raise InputError(
            f"none of the chosen cures can apply. {' '.join(failure_lines(obstacles))}"
        )
    for line in failure_lines(obstacles):
        print(line, flush=True)
    return {name: method for name, method in methods.items() if name not in obstacles}, obstacles


def _on_the_retriever(task: Task) -> list[str]:
    """A good retriever leaves an order little to gain."""
    if not task.is_log:
        return []
    ranks = [min(question.ranks or ()) for question in task.questions_in("test", 0)]
    first, top = (sum(rank <= most for rank in ranks) for most in (1, 3))
    return [
        f"Each cure is judged against the retriever's own order. That has the gold first for "
        f"{first} of {len(ranks)} questions, and among the first three for {top}."
    ]
