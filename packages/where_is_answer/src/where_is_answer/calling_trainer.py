"""What a mere `data_collator` is never told: which `Trainer` calls it, and for which purpose.

`Trainer` has no hook for a collator, so this is read off the call stack, which a forked worker of
its loader inherits.
"""

import gc
from traceback import walk_stack
from typing import TypeVar

from transformers import Trainer

T = TypeVar("T")


def caller_of_type(kind: type[T]) -> T | None:
    """The innermost object of that type that is running one of its methods."""
    frames = (frame for frame, _ in walk_stack(None) if frame.f_code.co_varnames[:1] == ("self",))
    callers = (frame.f_locals.get("self") for frame in frames)
    return next((caller for caller in callers if isinstance(caller, kind)), None)


def is_evaluating() -> bool:
    """Whether a `Trainer` is in `evaluate` or `predict`, also in the midst of a training."""
    return any(frame.f_code.co_name == "evaluation_loop" for frame, _ in walk_stack(None))


def belongs_to_a_trainer(collator: object) -> bool:
    trainers = (found for found in gc.get_objects() if issubclass(type(found), Trainer))
    return any(vars(trainer).get("data_collator") is collator for trainer in trainers)
