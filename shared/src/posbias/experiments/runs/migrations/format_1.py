"""Run records of format 1 as today's runs declare them.

Format 1 had a kind of run for each cure, and named the cure in fields such as `search` and `r1`.
Now a run lists its `cures`. Results are the same in both.
"""

from typing import Any

Fields = dict[str, Any]

FITS = {
    "posbias.routers": "task",
    "lpes.search": "search",
    "position_bias.search": "search",
    "pos2distill.r1": "r1",
    "pos2distill.r2": "r2",
}
TESTS = ("posbias.sweep", "lpes.sweep", "pos2distill.retrieval", "position_bias.sweep")
OTHERS_UNDER_CURES = (
    *("lpes.timing", "lpes.similarity", "lpes.attention", "lpes.long", "lpes.general"),
    *("pos2distill.reasoning", "pos2distill.divergence", "pos2distill.attention"),
    *("pos2distill.perplexity", "position_bias.side_effects"),
)


def upgraded(record: Fields) -> Fields:
    procedure = record["procedure"]
    settings = dict(record["settings"])
    if procedure in FITS:
        cures = _take_cures({FITS[procedure]: settings})
        procedure = "posbias.fit"
        settings = {"task": cures[-1]["fitted_on"], "cures": cures}
    elif procedure in TESTS:
        settings = {"task": settings} if procedure == "posbias.sweep" else settings
        if not (cures := _take_cures(settings)):
            return record | {"procedure": "posbias.sweep", "settings": settings["task"]}
        procedure = "posbias.cured"
        settings = settings | {"cures": cures}
    elif procedure in OTHERS_UNDER_CURES:
        settings["cures"] = cures = _take_cures(settings)
        if procedure == "lpes.timing":  # its task named MoICE, which is a rival and not a cure
            settings["rivals"] = [*({"name": n} for n in ("pi", "buckets", "ms-poe")), cures.pop()]
    return record | {"procedure": procedure, "settings": settings}


def _take_cures(settings: Fields) -> list[Fields]:
    """Remove the fields that name cures, and give those cures in the order of applying."""
    search = settings.pop("search", None)
    r2 = settings.pop("r2", None)
    cures = []
    if r1 := settings.pop("r1", None) or (search or {}).get("r1"):
        teaching = r1["teaching"]
        is_sft = (teaching["target"], teaching["align"], teaching["anchor"]) == ("gold", False, 0)
        cures.append(_cure("sft" if is_sft else "pos2distill", r1["task"], teaching=teaching))
    if r2:
        hops = r2["task"]
        teaching = r2["teaching"]
        cures.append(_cure("pos2distill-r2", _model_alone(hops), hops=hops, teaching=teaching))
    if search:
        cures.append(_cure("lpes", search["task"], strategy=search["strategy"]))
    task = settings.get("task")
    if isinstance(task, dict) and (method := task.get("method")):
        routers = task["routers"]
        settings["task"] = task = task | {"method": None, "routers": None}
        if not routers:
            return [*cures, {"name": method}]
        unasked = task | {"positions": None, "limit": 100}
        fitted_on = _model_alone(task) if routers["conversations"] else unasked
        cures.append(_cure(method, fitted_on, routers=routers))
    return cures


def _cure(name: str, fitted_on: Fields, **options: Fields) -> Fields:
    return {"name": name, "options": options, "fitted_on": fitted_on}


def _model_alone(task: Fields) -> Fields:
    return {name: task[name] for name in ("model", "revision", "dtype")}
