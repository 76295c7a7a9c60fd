"""Run records of format 2. Every sweep in them has two more fields, which are always empty."""

from pydantic import JsonValue

REMOVED_FIELDS = ("method", "routers")


def without_removed_fields(value: JsonValue) -> JsonValue:
    if isinstance(value, list):
        return [without_removed_fields(item) for item in value]
    if not isinstance(value, dict):
        return value
    removed = REMOVED_FIELDS if is_sweep(value) else ()
    return {name: without_removed_fields(value[name]) for name in value if name not in removed}


def is_sweep(fields: dict[str, JsonValue]) -> bool:
    return "kv_form" in fields
