"""What a patch on a model may count on: whole prompts, and knowing where their items lie.

Padding, batches and shared prefixes all change the inputs that a hook sees. So unless a patch
says that it can take them, its model reads one prompt at a time, as under `generate`.
"""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from typing import TYPE_CHECKING
from weakref import WeakKeyDictionary

from posbias.errors import InputError
from posbias.tasks.prompts import Prompt

if TYPE_CHECKING:
    from transformers import PreTrainedModel

# Changes a loaded model at once. Leaving the result's `with` block undoes the change.
Install = Callable[["PreTrainedModel"], AbstractContextManager[object]]
FindSpans = Callable[[], list[range]]

# The models that read one prompt at a time, with the spans of the prompt under way, if any.
_reading: "WeakKeyDictionary[PreTrainedModel, FindSpans | None]" = WeakKeyDictionary()


class PromptText(str):
    """A prompt's text, which a backend takes as any other, and from which it can get the items."""

    prompt: Prompt

    @classmethod
    def of(cls, prompt: Prompt) -> "PromptText":
        text = cls(prompt.text)
        text.prompt = prompt
        return text


def item_spans(model: "PreTrainedModel") -> list[range]:
    """For a patch's hooks: the indices of each item's tokens in the prompt that is being read.

    What parts two items belongs to neither. A text without items gives an empty list.
    """
    if (find := _reading.get(model)) is None:
        raise InputError(
            "this patch needs to know where the items lie, which is unknown if it shares "
            "prefixes or if the model is called directly; see position_bias.load_answerer"
        )
    return find()


def reads_alone(model: "PreTrainedModel") -> bool:
    return model in _reading


def install_reading_alone(install: Install, model: "PreTrainedModel") -> ExitStack:
    with ExitStack() as undo:
        if not reads_alone(model):
            _reading[model] = None
            undo.callback(_reading.pop, model)
        undo.enter_context(install(model))
        return undo.pop_all()


@contextmanager
def telling_spans(model: "PreTrainedModel", find: FindSpans) -> Iterator[None]:
    _reading[model] = find
    try:
        yield
    finally:
        _reading[model] = None
