"""Run records of format 2, as release 68cc251 wrote them.

Every sweep in them has two more fields, which are always empty. A test whose questions follow its
seed was a kind of run, and is now a field.
"""

from pydantic import JsonValue

REMOVED_FIELDS = ("method", "routers")
BY_SEED = "posbias.cured_by_seed"


def upgraded(procedure: str, settings: JsonValue) -> dict[str, JsonValue]:
    settings = without_removed_fields(settings)
    if procedure == BY_SEED and isinstance(settings, dict):
        procedure = "posbias.cured"
        settings |= {"questions_follow_seed": True}
    return {"procedure": procedure, "settings": settings}


def without_removed_fields(value: JsonValue) -> JsonValue:
    if isinstance(value, list):
        return [without_removed_fields(item) for item in value]
    if not isinstance(value, dict):
        return value
    removed = REMOVED_FIELDS if is_sweep(value) else ()
    return {name: without_removed_fields(value[name]) for name in value if name not in removed}


def is_sweep(fields: dict[str, JsonValue]) -> bool:
    return "kv_form" in fields
