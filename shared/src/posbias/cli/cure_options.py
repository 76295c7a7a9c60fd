"""`--option CURE.FIELD=VALUE`, which sets an option of a cure."""

from collections.abc import Mapping, Sequence

from pydantic import BaseModel

from posbias.cures.registry import CURES
from posbias.errors import InputError, unknown


def options_by_method(
    given: Mapping[str, object],
    methods: Sequence[str],
    earlier: Mapping[str, Mapping[str, object]],
    offered: Mapping[str, object],
) -> dict[str, dict[str, object]]:
    """The `earlier` options of the methods, changed in each one that holds a cure of `given`.

    A field of a field, as in lpes.strategy.points, changes only itself. The rest stays as it was
    in `earlier`, or else in what is `offered` to all cures, or else in the cure's default.
    """
    options = {method: dict(own) for method, own in earlier.items()}
    chosen = list(dict.fromkeys(name for method in methods for name in method.split("+")))
    for key, value in given.items():
        name, (field, *inner) = _cure_and_fields(key)
        if name not in chosen:
            cause = unknown("cure among --methods", name, chosen)
            raise InputError(f"--option {key}: {cause}")
        fields = CURES.load(name).model_fields
        if field not in fields:
            raise InputError(f"--option {key}: {unknown('option', field, fields)}")
        default = offered.get(field, fields[field].get_default(call_default_factory=True))
        for method in methods:
            chain = method.split("+")
            if name not in chain:
                continue
            if sum(field in CURES.load(link).model_fields for link in chain) > 1:
                raise InputError(f"--option {key}: two cures of {method} have the option {field}")
            own = options.setdefault(method, {})
            own[field] = _changed(own.get(field, default), inner, value)
    return options


def _cure_and_fields(key: str) -> tuple[str, list[str]]:
    """The file or module before a colon has dots of its own."""
    place, colon, rest = key.rpartition(":")
    name, *fields = rest.split(".")
    if not fields:
        raise InputError(f"--option takes CURE.OPTION=VALUE, as in top-k.keep=3, and not {key!r}")
    return (place + colon + name if colon else name.lower()), [f.replace("-", "_") for f in fields]


def _changed(whole: object, path: Sequence[str], value: object) -> object:
    if not path:
        return value
    if isinstance(whole, BaseModel):
        whole = whole.model_dump(mode="json")
    parts = whole if isinstance(whole, dict) else {}
    return parts | {path[0]: _changed(parts.get(path[0]), path[1:], value)}
