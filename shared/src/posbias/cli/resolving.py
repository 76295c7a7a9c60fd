"""From a command's options to its subject and task, and the steps that the commands share."""

import json
import os
import re
import time
from dataclasses import replace
from pathlib import Path
from typing import Any

from posbias.cli.options import column_pairs, named_values, whole_numbers
from posbias.console import say
from posbias.errors import InputError
from posbias.evaluation.evaluate import evaluate_into
from posbias.evaluation.judging import judge_of
from posbias.evaluation.sweep import Sweep
from posbias.experiments.runs.provenance import Provenance, provenance
from posbias.files import digest
from posbias.models.http_backend import Server
from posbias.models.identity import base_of, check_weights
from posbias.models.interface import Source, SubjectSettings
from posbias.models.subject import Subject
from posbias.output_folder import check_inputs_stay
from posbias.reports.before_after import BeforeAfter
from posbias.settings import given_fields, validate
from posbias.tasks.task import Task, open_task
from posbias.text_files import read_text


def subject_of(given: dict[str, Any]) -> Subject:
    """`given` holds options by name. From Python, it may also hold `respond` or `loaded`."""
    backend, devices = given.get("respond") or given.get("backend", "transformers"), given["device"]
    if given.get("url") is not None:
        if backend != "transformers":
            raise InputError("give either --backend or --url")
        fields = named_values("--request-field", given["request_field"])
        url, key_variable = given["url"], given["api_key_env"]
        backend = Server(url, given["concurrency"], given["timeout"], key_variable, fields)
    elif given.get("request_field"):
        raise InputError("--request-field needs --url")
    dtype = "float32" if given["dtype"] == "auto" else given["dtype"]
    if isinstance(backend, str) or (callable(backend) and given.get("judge")):  # weights are used
        from posbias.models.loading import choose_device, choose_dtype

        first, *_ = [choose_device(name.strip()) for name in devices.split(",")]
        dtype = choose_dtype(given["dtype"], first)
    source = validate(Source, given_fields(Source, given) | {"dtype": dtype})
    if given["out"] and isinstance(backend, str):  # an adapter's base is an input too
        check_inputs_stay(
            {"model": base_of(source.model, source.revision)[0]}, [Path(given["out"])]
        )
    return Subject(source, backend, devices, loaded=given.get("loaded"))


def subject_and_task(given: dict[str, Any]) -> tuple[Subject, Task]:
    if (given["task"] is None) == (given["data"] is None):
        raise InputError("give either --task kv or --data FILE")
    subject = subject_of(given)
    arguments = named_values("--template-arg", given["template_arg"])
    fields = given | dict(subject.source) | {"scoring": "guarded"}
    fields |= {name: given[name] and str(given[name]) for name in Sweep.data_fields}
    fields |= {
        "task_class": None if given["task"] == "kv" else given["task"],
        "columns": column_pairs(given["column"]),
        "positions": whole_numbers("--positions", given.get("positions")),
        "answered_by": None if subject.has_weights else digest(subject.answerer),
        "system": _system_prompt(given["system"]),
        "template_arguments": sorted((name, json.dumps(v)) for name, v in arguments.items()),
    }
    if callable(subject.backend) and (given["system"] or arguments):
        raise InputError("a function gets only the prompt, so give it its system prompt yourself")
    if given.get("rope_scales"):
        from posbias.models.scales_file import read_scales

        if not subject.has_weights:
            raise InputError("RoPE scales cannot be applied through a server; see `posbias serve`")
        file = read_scales(Path(given["rope_scales"]))
        if subject.loaded:
            file.check_model(subject.loaded[0])
        elif not given.get("dry_run"):
            file.check_stored(subject.source.model, subject.source.revision)
        subject, fields["rope_scales"] = subject.scaled(file.scales), file.scales
    sweep = validate(Sweep, given_fields(Sweep, fields))
    if sweep.judge and (judge := judge_of(sweep, subject)).has_weights:
        check_weights(judge.source.model, None)  # before the answers, which may take hours
    return replace(subject, source=SubjectSettings.part_of(sweep)), open_task(sweep)


def _system_prompt(given: str | Path | None) -> str | None:
    if given and (os.path.isfile(given) or re.fullmatch(r"\S+\.(txt|md)", str(given))):  # noqa: PTH113
        return read_text(Path(given)).strip()
    return str(given) if given else None


def before_and_after(
    name: str, base: Subject, cured: Subject, task: Task, out: Path, seed: int
) -> BeforeAfter:
    """On the same held-out questions. `name` describes the cured model, as "trained" does."""
    say("Testing the base model")
    before = after = evaluate_into(out / "before", base, task, seed=seed)
    if cured is not base:
        say(f"Testing the {name} model")
        after = evaluate_into(out / "after", cured, task, seed=seed)
    return BeforeAfter(name, before, after)


def origin_of(subject: Subject, started: float) -> Provenance:
    """`started` is a reading of `time.monotonic`."""
    device = "a server" if isinstance(subject.backend, Server) else "a function"
    if subject.has_weights:
        from posbias.models.loading import device_name

        device = device_name(subject.device)
    return provenance(device, time.monotonic() - started, subject.backend_name)
