"""`probe` and `compare` for a program or a notebook: the commands' options, as Python values."""

import shutil
import sys
import weakref
from collections.abc import Callable
from inspect import Parameter, signature
from os import PathLike
from pathlib import Path
from tempfile import TemporaryDirectory, mkdtemp
from typing import Any

from posbias.cli import probe as probe_command
from posbias.cli.probing import Probe
from posbias.cures.cure import Cure
from posbias.cures.registry import CURES, method_names
from posbias.errors import InputError, unknown
from posbias.output_folder import check_output, owning
from posbias.tasks.question_file import QuestionsFromFile
from posbias.tasks.scorers import SCORERS
from posbias.tasks.task import TASKS
from position_bias import cli
from position_bias.report import ComparisonReport
from position_bias.user_comparison import compare_cures

NO_RESUMING = (
    "out= resumes only what is given by a name or a path, and classes that are imported. "
    "Leave it out, and call the result's save(folder)"
)


def probe(model: Any, tokenizer: Any, options: dict[str, Any]) -> Any:
    given = _given(probe_command.probe, model, tokenizer, options)
    with TemporaryDirectory() as scratch:
        out = Path(given["out"] or scratch)
        check_output(out, probe_command.COMMAND, given)
        planned = Probe(given)
        with owning(out, probe_command.COMMAND):
            report = planned.measure(out)
            if given["out"]:
                report.write(out)
    return report


def compare(model: Any, tokenizer: Any, options: dict[str, Any]) -> ComparisonReport:
    given, scratch = _given(cli.compare, model, tokenizer, options), Path(mkdtemp())
    given |= _methods(given["methods"]) | {"text": given["text"] and str(given["text"])}
    names = [*(given["methods"] or ()), *given.get("cures", ()), given["task"], given["scorer"]]
    try:
        if given["out"] and any(str(name).startswith("__main__:") for name in names):
            raise InputError(NO_RESUMING)
        if loaded := given.pop("loaded", None):  # cures train and patch a copy, never the caller's
            from posbias.rope.hooks import is_patched

            if is_patched(loaded[0]):
                raise InputError("the model has a RoPE patch, which its copy would lack; remove it")
            for part in loaded:
                part.save_pretrained(copy := scratch / Path(given["model"]).name)
            given |= {"model": str(copy), "model_is_a_copy": True}
        report = compare_cures(given | {"out": Path(given["out"] or scratch / "out")})
    except BaseException:
        shutil.rmtree(scratch, ignore_errors=True)
        raise
    assert report
    weakref.finalize(report, shutil.rmtree, scratch, ignore_errors=True)  # its cure lies there
    return report


def _given(
    command: Callable[..., None], model: Any, tokenizer: Any, options: dict[str, Any]
) -> dict[str, Any]:
    """All of the command's options, as it would get them."""
    parameters = signature(command).parameters
    given = {n: None if p.default is Parameter.empty else p.default for n, p in parameters.items()}
    for name in options.keys() - (given.keys() - {"model", "dry_run"}):
        raise InputError(unknown("option", name, given.keys() - {name}))
    given |= options | _subject_options(model, tokenizer)

    if (data := given["data"]) is not None and not isinstance(data, str | PathLike):
        if given["task"]:
            raise InputError("give either task or data")
        records = data.to_dict("records") if hasattr(data, "to_dict") else list(data)
        own = type("Records", (QuestionsFromFile,), {"records": records})
        given |= {"task": own, "data": None}
    if isinstance(given["task"], type):
        given["task"] = TASKS.name_of(given["task"])
    if given["data"] is None:
        given["task"] = given["task"] or "kv"
    if isinstance(given["column"], dict):
        given["column"] = [f"{field}={name}" for field, name in given["column"].items()]
    if callable(given["scorer"]):
        given["scorer"] = SCORERS.name_of(given["scorer"])
    for name in given.keys() & {"positions", "items", "tokens"}:
        if isinstance(numbers := given[name], list | tuple | range):
            given[name] = ",".join(map(str, numbers))

    # Stored answers are found by their model's files and their task's, which these do not have.
    if given["out"] and (not isinstance(model, str | PathLike) or data is not given["data"]):
        raise InputError(NO_RESUMING)
    return given


def _subject_options(model: Any, tokenizer: Any) -> dict[str, Any]:
    torch = sys.modules.get("torch")  # whoever has loaded a model has imported it
    if torch and isinstance(model, torch.nn.Module):
        if tokenizer is None:
            raise InputError("a loaded model needs its tokenizer, as the second argument")
        weight = next(model.parameters())
        return {
            "model": getattr(model, "name_or_path", "") or type(model).__name__,
            "loaded": (model, tokenizer),
            "device": str(weight.device),
            "dtype": str(weight.dtype).removeprefix("torch."),
        }
    if tokenizer is not None:
        raise InputError("a tokenizer goes only with a loaded model")
    if callable(model):
        return {"model": getattr(model, "__name__", "function"), "respond": model}
    return {"model": str(model)}


def _methods(methods: Any) -> dict[str, Any]:
    """Their names, and the options of those that came as instances."""
    if methods is None or isinstance(methods, str):
        return {"methods": methods and method_names(methods)}
    names: list[str] = []
    cures: dict[str, dict[str, Any]] = {}
    for method in methods:
        if isinstance(method, Cure):
            options = method.model_dump(mode="json", exclude_unset=True)
            if cures.setdefault(CURES.name_of(type(method)), options) != options:
                raise InputError(f"{type(method).__name__} is given twice; use a subclass for one")
        else:
            names += [CURES.name_of(method)] if isinstance(method, type) else method_names(method)
    return {"methods": names, "cures": cures}
