"""`probe` and `compare` for a program or a notebook: the commands' options, as Python values."""

import shutil
import sys
import weakref
from collections.abc import Iterable
from numbers import Integral
from os import PathLike
from pathlib import Path
from tempfile import TemporaryDirectory, mkdtemp
from typing import TYPE_CHECKING, Any, TypeVar

from posbias.cli.option_groups import ProbeOptions, TaskOptions
from posbias.cli.probe import Probe
from posbias.cli.resolving import Handed
from posbias.cures.cure import Cure
from posbias.cures.registry import CURES, method_names
from posbias.errors import InputError, unknown
from posbias.models.function_backend import Respond
from posbias.reports.grid_report import GridReport
from posbias.reports.orders_report import OrdersReport
from posbias.reports.probe_report import ProbeReport
from posbias.settings import validate
from posbias.tasks.question_file import QuestionsFromFile
from posbias.tasks.scorers import SCORERS
from posbias.tasks.task import TASKS
from position_bias.cli import CompareOptions
from position_bias.report import ComparisonReport
from position_bias.user_comparison import compare_cures

if TYPE_CHECKING:
    from transformers import PreTrainedModel, PreTrainedTokenizerBase

    Model = PreTrainedModel | str | PathLike[str] | Respond

CommandOptions = TypeVar("CommandOptions", bound=TaskOptions)

NO_RESUMING = (
    "out= resumes only what is given by a name or a path, and classes that are imported. "
    "Leave it out, and call the result's save(folder)"
)


def probe(
    model: "Model", tokenizer: "PreTrainedTokenizerBase | None" = None, **keywords: Any
) -> ProbeReport | GridReport | OrdersReport:
    """Accuracy by the position of the answer, or without references, how often the answer changes.

    `model` is a loaded transformers model, a name or folder, or a function from a list of prompts
    to a list of responses. `keywords` are the options of `posbias probe`, such as `task="kv"`,
    `items` and `limit`. `data` takes a path or a list of records, and `out` may be left out.
    """
    for name in ("items", "tokens", "positions"):
        if isinstance(keywords.get(name), Integral):
            keywords[name] = [keywords[name]]
    handed = _handed(model, tokenizer)
    with TemporaryDirectory() as scratch:
        options = _options(ProbeOptions, model, handed, keywords, Path(scratch))
        return Probe(options, handed).measure()


def compare(
    model: "Model", tokenizer: "PreTrainedTokenizerBase | None" = None, **keywords: Any
) -> ComparisonReport:
    """Try cures on the same held-out questions, and recommend one or none.

    It takes what `probe` takes, and the options of `position-bias compare`. `methods` is a list
    of names, of `Cure` classes, or of their instances.
    """
    cures: dict[str, dict[str, object]] = {}
    if not isinstance(keywords.get("methods"), str | None):
        keywords["methods"], cures = _names_and_options(keywords["methods"])
    handed = _handed(model, tokenizer)
    scratch = Path(mkdtemp())
    try:
        options = _options(CompareOptions, model, handed, keywords, scratch / "out")
        names = [*(options.methods or ()), *cures, options.task, options.scorer]
        if keywords.get("out") and any(str(name).startswith("__main__:") for name in names):
            raise InputError(NO_RESUMING)
        if isinstance(handed, tuple):  # cures train and patch a copy, never the caller's
            from posbias.rope.patch import is_patched

            if is_patched(handed[0]):
                raise InputError("the model has a RoPE patch, which its copy would lack; remove it")
            copy = scratch / Path(options.model).name
            for part in handed:
                part.save_pretrained(copy)
            report = compare_cures(options.changed(model=str(copy)), None, cures, True)
        else:
            report = compare_cures(options, handed, cures)
    except BaseException:
        shutil.rmtree(scratch, ignore_errors=True)
        raise
    assert report
    weakref.finalize(report, shutil.rmtree, scratch, ignore_errors=True)  # its cure lies there
    return report


def _handed(model: "Model", tokenizer: "PreTrainedTokenizerBase | None") -> Handed:
    torch = sys.modules.get("torch")  # whoever has loaded a model has imported it
    if torch and isinstance(model, torch.nn.Module):
        if tokenizer is None:
            raise InputError("a loaded model needs its tokenizer, as the second argument")
        return model, tokenizer
    if tokenizer is not None:
        raise InputError("a tokenizer goes only with a loaded model")
    return model if callable(model) else None


def _options(
    kind: type[CommandOptions],
    model: "Model",
    handed: Handed,
    keywords: dict[str, Any],
    scratch: Path,
) -> CommandOptions:
    """Classes, functions and records get names, by which the registries find them."""
    known = kind.model_fields.keys() - {"model", "dry_run"}
    for name in keywords.keys() - known:
        raise InputError(unknown("option", name, known))
    values = {name: value for name, value in keywords.items() if value is not None}

    has_records = not isinstance(values.get("data"), str | PathLike | None)
    # Stored answers are found by their model's files and their task's, which these do not have.
    if values.get("out") and (handed or has_records):
        raise InputError(NO_RESUMING)
    if has_records:
        if "task" in values:
            raise InputError("give either task or data")
        data = values.pop("data")
        records = data.to_dict("records") if hasattr(data, "to_dict") else list(data)
        values["task"] = type("Records", (QuestionsFromFile,), {"records": records})
    if isinstance(values.get("task"), type):
        values["task"] = TASKS.name_of(values["task"])
    if "data" not in values:
        values.setdefault("task", "kv")
    if callable(values.get("scorer")):
        values["scorer"] = SCORERS.name_of(values["scorer"])
    for name in ("system", "judge"):  # each is a path or a text
        if isinstance(values.get(name), PathLike):
            values[name] = str(values[name])
    values["out"] = values.get("out") or scratch
    return validate(kind, values | _model_options(model, handed))


def _model_options(model: "Model", handed: Handed) -> dict[str, str]:
    if isinstance(handed, tuple):
        weight = next(handed[0].parameters())
        return {
            "model": getattr(model, "name_or_path", "") or type(model).__name__,
            "device": str(weight.device),
            "dtype": str(weight.dtype).removeprefix("torch."),
        }
    return {"model": getattr(model, "__name__", "function") if handed else str(model)}


def _names_and_options(
    methods: Iterable[str | Cure | type[Cure]],
) -> tuple[list[str], dict[str, dict[str, object]]]:
    """The names of those that came as names or classes, and the options of the instances."""
    names: list[str] = []
    cures: dict[str, dict[str, object]] = {}
    for method in methods:
        if isinstance(method, Cure):
            options = method.model_dump(mode="json", exclude_unset=True)
            if cures.setdefault(CURES.name_of(type(method)), options) != options:
                raise InputError(f"{type(method).__name__} is given twice; use a subclass for one")
        else:
            names += [CURES.name_of(method)] if isinstance(method, type) else method_names(method)
    return names, cures
