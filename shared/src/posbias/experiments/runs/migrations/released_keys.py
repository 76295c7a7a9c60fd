"""The key that release 68cc251 gave a run, so that its folder is found, finished or not.

That key hashed all the code that a run could import. These are the hashes of that release's code.
A run with code from elsewhere has no such key here, since that code may have been edited.
"""

from pydantic import JsonValue

from posbias.experiments.runs.migrations.format_1 import Fields
from posbias.experiments.runs.migrations.format_2 import BY_SEED, REMOVED_FIELDS, is_sweep
from posbias.experiments.runs.run import Run
from posbias.files import digest

PROCEDURES = {
    "emergence_theory.train": "b03cee1c35c6eda5",
    "lpes.attention": "d451b95bcd3008b6",
    "lpes.general": "4d727424f7c3c978",
    "lpes.long": "c5ec1e0c65afee22",
    "lpes.similarity": "d451b95bcd3008b6",
    "lpes.timing": "d451b95bcd3008b6",
    "pos2distill.attention": "2faf3a147d5777cf",
    "pos2distill.divergence": "2faf3a147d5777cf",
    "pos2distill.perplexity": "2faf3a147d5777cf",
    "pos2distill.reasoning": "7be431d3c4be2907",
    "posbias.cured": "02751bf4e8a34a36",
    BY_SEED: "02751bf4e8a34a36",
    "posbias.fit": "02751bf4e8a34a36",
    "posbias.sweep": "02751bf4e8a34a36",
    "position_bias.side_effects": "5f8478d0330c935f",
    "where_is_answer.exam": "c82aaeb3c339e8eb",
    "where_is_answer.paraphrase": "e9638410f7cf9d7b",
    "where_is_answer.train": "116c1e95590e0fca",
}
ROPE_CURES = {
    "buckets": "c5be5db3059b5f6c",
    "lpes": "afcdf63d44ad3d86",
    "moice": "e56ff8c332273779",
    "ms-poe": "89d4ab96b684bcfd",
    "pi": "085b51bdb466550e",
    "uniform": "b56860f9511f873d",
}
CURES = ROPE_CURES | {
    "anchored-sft": "4ffa6ba5f4ae0c85",
    "attention-sort": "4785bbcdf1f07b42",
    "pos2distill": "4ffa6ba5f4ae0c85",
    "pos2distill-r2": "4ffa6ba5f4ae0c85",
    "reorder": "035c6aeb8e206cc6",
    "repeat-question": "381ce77478eaf6e5",
    "sft": "4ffa6ba5f4ae0c85",
    "top-k": "cf8c0d7cbe87b794",
}
TASKS = {"facts": "2d5f8c2ec2ee044a", "file": "6fb20e027b55f17d", "kv": "12f00f3b98023373"}
SCORERS = {"f1": "122b45d76e6e5f18"}
ROPE = "adf2f560524760d9"

# The fields that settings have gained since, each with the value that gives the old behaviour.
ADDED_FIELDS: dict[str, object] = {
    "binding": False,
    "film_set": "films",
    "first_sentences": None,
    "test_questions": None,
    "tests_on_train_split": False,
    "keep": None,
    "passage_window": None,
    "teacher_reads": "all",
}


def released_key(run: Run) -> str | None:
    settings = _as_released(run.settings.model_dump(mode="json"))
    procedure = BY_SEED if settings.pop("questions_follow_seed", False) else run.procedure.name
    code = [PROCEDURES.get(procedure), *_chosen_code(settings)]
    needs = [released_key(need) for need in run.needs]
    if None in code or None in needs:
        return None
    setup = digest([procedure, settings])
    return digest([setup, run.seed, run.inputs, *code, *needs])


def _as_released(fields: Fields) -> Fields:
    removed = dict.fromkeys(REMOVED_FIELDS if is_sweep(fields) else ())
    return removed | {
        name: _value_as_released(value)
        for name, value in fields.items()
        if (name, value) not in ADDED_FIELDS.items()
    }


def _value_as_released(value: JsonValue) -> JsonValue:
    if isinstance(value, list):
        return [_value_as_released(item) for item in value]
    return _as_released(value) if isinstance(value, dict) else value


def _chosen_code(settings: Fields) -> list[str | None]:
    cures = [cure["name"] for cure in (*settings.get("cures", ()), *settings.get("rivals", ()))]
    code = [CURES.get(name) for name in cures]
    if ROPE_CURES.keys() & cures:
        code.append(ROPE)
    sweep = settings.get("task", settings)
    if isinstance(sweep, dict) and is_sweep(sweep):
        code.append(TASKS.get(sweep["task_class"] or ("file" if sweep["data"] else "kv")))
        if sweep["rope_scales"]:
            code.append(ROPE)
        if sweep["scorer"]:
            code.append(SCORERS.get(sweep["scorer"]))
    return code
