"""Measure position bias in a model, compare cures for it, and load the one that was chosen.

This is the one package that may import several papers. docs/python.md explains its functions.
"""

from collections.abc import Callable, Sequence
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from transformers import PreTrainedModel, PreTrainedTokenizerBase

    from posbias.models.function_backend import Respond
    from posbias.models.subject import Rewrite
    from posbias.reports.grid_report import GridReport
    from posbias.reports.orders_report import OrdersReport
    from posbias.reports.probe_report import ProbeReport
    from posbias.tasks.prompts import Prompt
    from position_bias.arranger import Arranger
    from position_bias.report import ComparisonReport

    Model = PreTrainedModel | str | PathLike[str] | Respond


def probe(
    model: "Model", tokenizer: "PreTrainedTokenizerBase | None" = None, **options: object
) -> "ProbeReport | GridReport | OrdersReport":
    """Accuracy by the position of the answer, or without references, how often the answer changes.

    `model` is a loaded transformers model, a name or folder, or a function from a list of prompts
    to a list of responses. `options` are those of `posbias probe`, such as `task="kv"`, `items`
    and `limit`. `data` takes a path or a list of records, and `out` may be left out.
    """
    from position_bias.from_python import probe

    return probe(model, tokenizer, options)


def compare(
    model: "Model", tokenizer: "PreTrainedTokenizerBase | None" = None, **options: object
) -> "ComparisonReport":
    """Try cures on the same held-out questions, and recommend one or none.

    It takes what `probe` takes, and the options of `position-bias compare`. `methods` is a list
    of names, of `Cure` classes, or of their instances.
    """
    from position_bias.from_python import compare

    return compare(model, tokenizer, options)


def load(
    folder: str | PathLike[str], device: str = "auto", cures: Sequence[type] = ()
) -> "tuple[PreTrainedModel, PreTrainedTokenizerBase]":
    """The model and the tokenizer of the `cure` folder that `position-bias compare` leaves.

    The cure is in place, and the model generates as usual. A cure of your own loads only if its
    class is among `cures`.
    """
    from position_bias.cure_folder import load_model_and_tokenizer

    return load_model_and_tokenizer(Path(folder), device, cures)


def load_rewrite(folder: str | PathLike[str], cures: Sequence[type] = ()) -> "Rewrite":
    """What a `cure` folder does to prompts, as a function from a `Prompt` to a `Prompt`."""
    from posbias.errors import InputError
    from position_bias.cure_folder import SEVERAL_CALLS, load_subject

    subject = load_subject(Path(folder), "auto", cures)
    if subject.answer:
        raise InputError(f"{folder}: {SEVERAL_CALLS}")
    if not subject.rewrites:
        raise InputError(f"{folder}: its cure changes the model, so use position_bias.load")
    return subject.rewrite


def load_answerer(
    folder: str | PathLike[str],
    respond: "Respond | None" = None,
    *,
    device: str = "auto",
    cures: Sequence[type] = (),
    max_new_tokens: int = 100,
) -> "Callable[[Sequence[Prompt]], list[str]]":
    """Any cure with its model, as a function from a list of `Prompt`s to their responses.

    `respond`, a function from a list of texts to a list of responses, takes the model's place.
    Give it for a cure that was measured on a server or a function.
    """
    from position_bias.cure_folder import answerer_of, load_subject

    return answerer_of(load_subject(Path(folder), device, cures, respond), max_new_tokens)


def load_arranger(folder: str | PathLike[str], cures: Sequence[type] = ()) -> "Arranger":
    """A cure that picks or orders passages, as a function from a question and passages to passages.

    They come in the retriever's order, the best first, as strings, dictionaries, or objects such
    as LangChain's documents and LlamaIndex's nodes. The same objects come back.
    """
    from position_bias.arranger import Arranger

    return Arranger(load_rewrite(folder, cures))
