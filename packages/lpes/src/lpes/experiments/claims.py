"""The five claims as contrasts on held-out questions, each paired by question."""

from collections.abc import Iterator

import numpy as np

from lpes.experiments.cells import COLUMN_NAMES, seconds, similarity, time_ratio
from lpes.experiments.evidence import by_task, item_scores, lead, middle_over_ends, paired
from lpes.experiments.procedures import METHODS
from posbias.experiments.declarations import Claim, Evidence, Part, Tables
from posbias.metrics.intervals import Estimate, over_questions, paired_bootstrap

BASELINES = [method for method in METHODS if method not in ("base", "LPES")]
NO_SLOWER = 1.05  # times the base model's time
INTACT = 1.0  # points of general accuracy that may be lost


def _models(evidence: Evidence) -> list[str]:
    return [row.removesuffix(", LPES") for row in evidence if row.endswith(", LPES")]


def _beats_all(tables: Tables) -> Iterator[Part]:
    unmet = set(BASELINES)
    for task in ("kv", "mdqa"):
        rows = tables.get(task, {})
        for model in _models(rows):
            ours, base = rows[f"{model}, LPES"], rows.get(f"{model}, base", ())
            yield Part(f"{task}, {model}: LPES − base", lead(ours, base))
            label = f"{task}, {model}: gain in the middle − gain at the ends"
            yield Part(label, lead(ours, base, middle_over_ends))
            for rival in BASELINES:
                if (theirs := rows.get(f"{model}, {rival}")) is not None:
                    unmet.discard(rival)
                    yield Part(f"{task}, {model}: LPES − {rival}", lead(ours, theirs))
    yield from (Part(f"LPES − {rival}", None) for rival in BASELINES if rival in unmet)


def _costs_no_time(tables: Tables) -> Iterator[Part]:
    for records in filter(None, tables.get("speed", {}).values()):
        base, lpes = seconds(records, "base"), seconds(records, "LPES")
        yield Part(f"{NO_SLOWER} × base / LPES − 1", _excess(time_ratio(NO_SLOWER * base, lpes)))
        for rival in ("Ms-PoE", "MoICE"):
            yield Part(f"{rival} / LPES − 1", _excess(time_ratio(seconds(records, rival), lpes)))


def _excess(ratio: Estimate) -> Estimate:
    return ratio.mapped(lambda value: value - 1)


def _curve_beats_layers(tables: Tables) -> Iterator[Part]:
    rows = tables.get("control_points", {})
    yield Part("4 points − each layer", lead(rows.get("4 points", ()), rows.get("brute force", ())))


def _smooth_is_best(tables: Tables) -> Iterator[Part]:
    rows = tables.get("curve_type", {})
    for rival in ("linear", "step"):
        yield Part(f"accuracy: Bézier − {rival}", lead(rows.get("Bézier", ()), rows.get(rival, ())))
    records = next(iter(tables.get("representation", {}).values()), None)
    for rival in ("noisy", "shuffled"):
        both = records and (similarity(records, rival), similarity(records, "smooth"))
        yield Part(f"distance × 1000: {rival} − smooth", paired_bootstrap(*both) if both else None)


def _carries_over(tables: Tables) -> Iterator[Part]:
    """A suite's items are pooled, since a task of ZeroSCROLLS has only about 20."""
    for suite, tasks in COLUMN_NAMES.items():
        rows, margin = tables.get(suite, {}), INTACT * (suite == "general")
        if not _models(rows):
            yield Part(f"{suite}: LPES − base", None)
        for model in _models(rows):
            ours, base = (by_task(rows.get(f"{model}, {name}", ())) for name in ("LPES", "base"))
            pairs = [paired(ours.get(task, ()), base.get(task, ()), item_scores) for task in tasks]
            gains = [pair[0] - pair[1] + margin for pair in pairs if pair]
            effect = over_questions(np.concatenate(gains)) if all(pairs) else None
            yield Part(f"{suite}, {model}: LPES − base" + f" + {margin:g}" * bool(margin), effect)


CLAIMS = (
    Claim(
        "Searched scales beat the base model and all baselines, by most in the middle.", _beats_all
    ),
    Claim("They cost no time, whereas Ms-PoE and MoICE slow the model down.", _costs_no_time, 2),
    Claim(
        "At equal budget, searching a curve does better than searching each layer.",
        _curve_beats_layers,
    ),
    Claim(
        "Bézier is the best curve, and smooth scales change representations least.", _smooth_is_best
    ),
    Claim(
        "Scales found on one task carry over to others, and general ability stays.", _carries_over
    ),
)
