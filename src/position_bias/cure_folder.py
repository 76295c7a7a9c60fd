"""`cure/`: the recommended cure with all its parts, and loading it."""

import shutil
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Literal

from pydantic import Field

from posbias.console import say
from posbias.cures.cure import Cure, Fitted
from posbias.cures.registry import CURES, Treatment
from posbias.errors import InputError
from posbias.experiments.runs.store import RunStore
from posbias.experiments.runs.workers import plain_subject, with_fits
from posbias.files import link_or_copy, read_stored, write_json
from posbias.models.decoding import Decoding
from posbias.models.function_backend import Respond
from posbias.models.identity import TINY, hub_commit
from posbias.models.interface import Source
from posbias.models.subject import Rewrite, Subject
from posbias.settings import Settings, validate
from posbias.tasks.prompts import Prompt
from posbias.training.recipe import MODEL
from position_bias.arranger import Arranger
from position_bias.methods import RANKING, Method

if TYPE_CHECKING:
    from transformers import PreTrainedModel, PreTrainedTokenizerBase

FORMAT = 2
NOTES = "cure.json"
SEVERAL_CALLS = "This cure makes several calls for a question; see position_bias.load_answerer"


class _Saved(Settings):
    name: str
    options: dict[str, object] = Field(default_factory=dict)
    result: dict[str, object] = Field(default_factory=dict)


class _Notes(Settings):
    format: int = FORMAT
    method: str
    model: str | None  # None: the one in this folder
    revision: str | None
    dtype: Literal["float32", "bfloat16", "float16"]
    cures: tuple[_Saved, ...] = ()  # format 1 has none: its methods needed no options to load


def loaders_of(method: str) -> str:
    """The functions that load a saved method, in words."""

    def loader(name: str) -> str:
        if name in (*RANKING, "attention-sort", "rerank"):
            return "load_arranger"
        return "load_rewrite" if CURES.load(name).needs == "text" else "load"

    if "vote" in method.split("+"):
        return "position_bias.load_answerer"
    return " and ".join(dict.fromkeys(f"position_bias.{loader(n)}" for n in method.split("+")))


def write_cure(
    folder: Path, name: str, method: Method, start: Source, store: RunStore, is_copy: bool = False
) -> None:
    """It appears whole or not at all. If the `start` is a temporary copy, it holds that too."""
    partial = folder.with_name(f".{folder.name}.partial")
    shutil.rmtree(partial, ignore_errors=True)
    partial.mkdir(parents=True)
    subject = plain_subject(start, store.compute)
    saved = []
    fits = with_fits(method.cures, store.finished(method.test.needs))
    for treatment, (cure, fitted) in zip(method.cures, fits, strict=True):
        result = cure.save(subject, fitted, partial)
        saved.append(_Saved(name=treatment.name, options=treatment.options, result=result))
        subject = cure.apply(subject, fitted)

    needs_weights = any(treatment.cure.needs != "text" for treatment in method.cures)
    if is_copy and needs_weights and not (partial / MODEL).is_dir():
        shutil.copytree(start.model, partial / MODEL, copy_function=link_or_copy)
    model = start.model
    revision = None
    if Path(model).is_dir():
        model = str(Path(model).resolve())
    elif subject.has_weights and not model.startswith(TINY):
        revision = hub_commit(model, start.revision)
    weights = (None, None) if (partial / MODEL).is_dir() else (model, revision)
    notes = _Notes(
        method=name, model=weights[0], revision=weights[1], dtype=start.dtype, cures=tuple(saved)
    )
    write_json(partial / NOTES, notes.model_dump())
    partial.rename(folder)


def load(
    folder: str | PathLike[str], device: str = "auto", cures: Sequence[type[Cure]] = ()
) -> "tuple[PreTrainedModel, PreTrainedTokenizerBase]":
    """The model and the tokenizer of the `cure` folder that `position-bias compare` leaves.

    The cure is in place, and the model generates as usual. A cure of your own loads only if its
    class is among `cures`.
    """
    from posbias.models.loading import load_model

    subject = _load_subject(Path(folder), device, cures)
    if subject.answer:
        say(SEVERAL_CALLS)
    elif subject.rewrites:
        say("This cure changes prompts, which the model cannot do; see position_bias.load_rewrite")
    source = subject.source
    model = load_model(source.model, source.revision, subject.device, source.dtype)
    model.position_bias_patches = ExitStack()  # keeps them in place for as long as it lives
    for patch in subject.patches:
        model.position_bias_patches.enter_context(patch.install(model))
    return model, subject.tokenizer


def load_rewrite(folder: str | PathLike[str], cures: Sequence[type[Cure]] = ()) -> Rewrite:
    """What a `cure` folder does to prompts, as a function from a `Prompt` to a `Prompt`."""
    subject = _load_subject(Path(folder), "auto", cures)
    if subject.answer:
        raise InputError(f"{folder}: {SEVERAL_CALLS}")
    if not subject.rewrites:
        raise InputError(f"{folder}: its cure changes the model, so use position_bias.load")
    return subject.rewrite


def load_arranger(folder: str | PathLike[str], cures: Sequence[type[Cure]] = ()) -> Arranger:
    """A cure that picks or orders passages, as a function from a question and passages to passages.

    They come in the retriever's order, the best first, as strings, dictionaries, or objects such
    as LangChain's documents and LlamaIndex's nodes. The same objects come back.
    """
    return Arranger(load_rewrite(folder, cures))


def load_answerer(
    folder: str | PathLike[str],
    respond: Respond | None = None,
    *,
    device: str = "auto",
    cures: Sequence[type[Cure]] = (),
    max_new_tokens: int = 100,
) -> Callable[[Sequence[Prompt]], list[str]]:
    """Any cure with its model, as a function from a list of `Prompt`s to their responses.

    `respond`, a function from a list of texts to a list of responses, takes the model's place.
    Give it for a cure that was measured on a server or a function.
    """
    subject = _load_subject(Path(folder), device, cures, respond)
    if subject.has_weights:  # they are loaded once
        with replace(subject, patches=()).model() as model:
            subject = replace(subject, loaded=(model, subject.tokenizer))
    can_chat = subject.has_weights and bool(subject.tokenizer.chat_template)

    def answer(prompts: Sequence[Prompt]) -> list[str]:
        chat = can_chat and all(prompt.kind == "qa" for prompt in prompts)
        rewritten = list(map(subject.rewrite, prompts))
        with subject.open(chat=chat) as backend:
            given = subject.respond(rewritten, backend.generate, Decoding(max_new_tokens))
            return [done.text for done in sorted(given, key=lambda done: done.index)]

    return answer


def _load_subject(
    folder: Path, device: str, own: Sequence[type[Cure]], respond: Respond | None = None
) -> Subject:
    """`respond` answers in the place of the model that the folder names."""
    if not (path := folder / NOTES).is_file():
        raise InputError(f"{folder}: holds no {NOTES}")
    notes = validate(_Notes, read_stored(path, FORMAT), lambda keys: str(path))
    model = notes.model or str(folder / MODEL)
    source = Source(model=model, revision=notes.revision, dtype=notes.dtype)
    subject = Subject(source, respond or "transformers", devices=device)
    for saved in notes.cures or [_Saved(name=name) for name in notes.method.split("+")]:
        cure = Treatment(name=_trusted(path, saved.name, own), options=saved.options).cure
        if respond and cure.needs != "text":
            raise InputError(f"{folder}: its cure needs the model's weights, so give no function")
        subject = cure.load(subject, Fitted(folder, saved.result))
    return subject


def _trusted(path: Path, name: str, own: Sequence[type[Cure]]) -> str:
    """A folder may come from anybody, so the name in it never makes us run a file."""
    if ":" not in name:
        return name
    wanted = name.rpartition(":")[2].rpartition(".")[2]
    for kind in own:
        if kind.__name__ == wanted:
            return CURES.name_of(kind)
    raise InputError(f"{path}: its cure is {name}; import that class, and pass cures=[{wanted}]")
