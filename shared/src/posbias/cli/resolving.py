"""From a command's options to its subject and task, and the steps that the commands share."""

import json
import os
import re
import time
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, TypeAlias

from posbias.cli.option_groups import (
    BackendOptions,
    CureOptions,
    ModelOptions,
    ScoringOptions,
    ServerOptions,
    TaskOptions,
)
from posbias.cli.options import column_pairs
from posbias.errors import InputError
from posbias.evaluation.judging import judge_of
from posbias.evaluation.sweep import Sweep
from posbias.experiments.runs.provenance import Provenance, provenance
from posbias.files import digest
from posbias.models.function_backend import Respond
from posbias.models.http_client import Server
from posbias.models.identity import base_of, check_weights
from posbias.models.interface import Source, SubjectSettings
from posbias.models.subject import Subject
from posbias.output_folder import Inputs, check_inputs_stay, check_output
from posbias.settings import given_fields, validate
from posbias.tasks.question_file import questions_logged_in
from posbias.tasks.reading.question_file import NothingToScore
from posbias.tasks.task import Task, TaskSettings, open_task
from posbias.text_files import read_text

if TYPE_CHECKING:
    from transformers import PreTrainedModel, PreTrainedTokenizerBase

# What a program may hand over in place of a model's name.
Handed: TypeAlias = "tuple[PreTrainedModel, PreTrainedTokenizerBase] | Respond | None"


def inputs_of(options: ModelOptions) -> Inputs:
    """The options that may name a file or folder to be read. A server's model names none."""
    inputs: dict[str, str | Path | None] = {
        name: value for name, value in options if isinstance(value, Path) and name != "out"
    }
    is_served = isinstance(options, ServerOptions) and options.url
    if not is_served:
        inputs["model"] = options.model
    if isinstance(options, TaskOptions):
        inputs["system"] = options.system
        if not is_served and not options.judge_url:
            inputs["judge"] = options.judge
    return inputs


def check_folder(options: ModelOptions, command: str) -> None:
    check_output(options.out, command, inputs_of(options))


def subject_of(options: ModelOptions, handed: Handed = None) -> Subject:
    backend = _backend_of(options, handed)
    dtype: str = "float32" if options.dtype == "auto" else options.dtype
    has_judge = isinstance(options, ScoringOptions) and options.judge
    if isinstance(backend, str) or (callable(backend) and has_judge):  # weights are used
        from posbias.models.loading import choose_device, choose_dtype

        first, *_ = [choose_device(name.strip()) for name in options.device.split(",")]
        dtype = choose_dtype(options.dtype, first)
    source = validate(Source, given_fields(Source, options) | {"dtype": dtype})
    if isinstance(backend, str):  # an adapter's base is an input too
        check_inputs_stay({"model": base_of(source.model, source.revision)[0]}, [options.out])
    loaded = handed if isinstance(handed, tuple) else None
    return Subject(source, backend, options.device, loaded=loaded)


def _backend_of(options: ModelOptions, handed: Handed) -> str | Server | Respond:
    backend: str | Respond = "transformers"
    if callable(handed):
        backend = handed
    elif isinstance(options, BackendOptions):
        backend = options.backend
    if not isinstance(options, ServerOptions):
        return backend
    if options.url is None:
        if options.request_field:
            raise InputError("--request-field needs --url")
        return backend
    if backend != "transformers":
        raise InputError("give either --backend or --url")
    fields = options.request_field or {}
    return Server(options.url, options.concurrency, options.timeout, options.api_key_env, fields)


def subject_and_task(
    options: CureOptions, handed: Handed = None, *, test_split_only: bool = True
) -> tuple[Subject, Task]:
    """For a command that makes a cure, and needs questions to score."""
    subject, sweep = subject_and_sweep(
        options, handed, items=options.items, test_split_only=test_split_only
    )
    try:
        return subject, open_task(sweep)
    except NothingToScore as error:
        if not any(questions_logged_in(sweep)):
            raise
        raise NothingToScore(
            f"{error} This command needs reference answers and gold passages. `position-bias "
            "probe` does not: it tells how often the order changes this log's answers"
        ) from None


def subject_and_sweep(
    options: TaskOptions,
    handed: Handed = None,
    *,
    items: int | None,
    positions: tuple[int, ...] | None = None,
    test_split_only: bool = False,
) -> tuple[Subject, Sweep]:
    if (options.task is None) == (options.data is None):
        raise InputError("give either --task kv or --data FILE")
    subject = subject_of(options, handed)
    if callable(subject.backend) and (options.system or options.template_arg):
        raise InputError("a function gets only the prompt, so give it its system prompt yourself")
    arguments = options.template_arg or {}
    of_the_subject = {
        **dict(subject.source),
        "answered_by": None if subject.has_weights else digest(subject.answerer),
        "system": _system_prompt(options.system),
        "template_arguments": sorted((name, json.dumps(v)) for name, v in arguments.items()),
    }
    of_the_task = {
        **given_fields(TaskSettings, options),
        "task_class": None if options.task == "kv" else options.task,
        "columns": column_pairs(options.column),
        "items": items,
        "positions": positions,
        "test_split_only": test_split_only,
        "scoring": "guarded",
    }
    sweep = validate(Sweep, of_the_subject | of_the_task)
    if sweep.judge and (judge := judge_of(sweep, subject)).has_weights:
        check_weights(judge.source.model, None)  # before the answers, which may take hours
    return replace(subject, source=SubjectSettings.part_of(sweep)), sweep


def _system_prompt(text: str | None) -> str | None:
    if text and (os.path.isfile(text) or re.fullmatch(r"\S+\.(txt|md)", text)):  # noqa: PTH113
        return read_text(Path(text)).strip()
    return text or None


def origin_of(subject: Subject, started: float) -> Provenance:
    """`started` is a reading of `time.monotonic`."""
    device = "a server" if isinstance(subject.backend, Server) else "a function"
    if subject.has_weights:
        from posbias.models.loading import device_name

        device = device_name(subject.device)
    return provenance(device, time.monotonic() - started, subject.backend_name)
