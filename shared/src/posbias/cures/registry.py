"""Cures by name, and a cure as the plain data that runs and saved folders store."""

from collections.abc import Mapping
from typing import Any

from pydantic import Field, ValidationInfo, field_validator

from posbias.cures.cure import Cure
from posbias.errors import InputError, unknown
from posbias.evaluation.sweep import Sweep
from posbias.plugins import Registry
from posbias.settings import Settings, validate
from posbias.training.recipe import MODEL

CURES = Registry("cure", Cure)


class Treatment(Settings):
    """A cure with its options, and the questions that it is fitted on, if any."""

    name: str
    options: dict[str, Any] = Field(default_factory=dict)
    fitted_on: Sweep | None = None

    @classmethod
    def of(cls, name: str, sweep: Sweep, **options: object) -> "Treatment":
        cure = validate(CURES.load(name), options, lambda keys: name)
        fitted_on = cure.fitting_task(sweep) if cure.needs_fitting else None
        return cls(name=name, options=cure.model_dump(mode="json"), fitted_on=fitted_on)

    @classmethod
    def among(cls, name: str, sweep: Sweep, offered: Mapping[str, object]) -> "Treatment":
        """With those of the `offered` options that the cure has."""
        fields = CURES.load(name).model_fields
        return cls.of(name, sweep, **{key: offered[key] for key in fields if key in offered})

    @property
    def cure(self) -> Cure:
        return CURES.load(self.name).model_validate(self.options)

    @field_validator("options")
    @classmethod
    def _with_newer_options(cls, options: dict[str, Any], info: ValidationInfo) -> dict[str, Any]:
        """Only for an installed cure: reading a stored name must never run a file."""
        if (name := info.data.get("name")) not in CURES.installed:
            return options
        return CURES.load(name).model_validate(options).model_dump(mode="json")


def chain_of(
    method: str, sweep: Sweep, options: Mapping[str, object], offered: Mapping[str, object]
) -> tuple[Treatment, ...]:
    """A method is one cure, or several with + between them, each fitted on those before it.

    Each cure takes the options that it has. Only one of `offered` may fit none of them.
    """
    names = method.split("+")
    kinds = list(map(CURES.load, names))
    if sum(kind.needs == "rope" for kind in kinds) > 1:
        raise InputError(f"{method}: a chain can hold only one cure that changes RoPE")
    if any(MODEL in kind.files for kind in kinds[1:]):
        raise InputError(f"{method}: a cure that trains the model must come first in a chain")
    known = [field for kind in kinds for field in kind.model_fields]
    for option in options.keys() - known:
        raise InputError(f"{method}: {unknown('option', option, known)}")
    return tuple(Treatment.among(name, sweep, {**offered, **options}) for name in names)


def chain_label(method: str) -> str:
    kinds = map(CURES.load, method.split("+"))
    return " + ".join(kind.label or kind.__name__ for kind in kinds)


def method_names(text: str) -> list[str]:
    """Of an option such as --methods. Case counts only in the name of a file or a class."""
    chains = (map(str.strip, method.split("+")) for method in text.split(","))
    return ["+".join(name if ":" in name else name.lower() for name in chain) for chain in chains]
