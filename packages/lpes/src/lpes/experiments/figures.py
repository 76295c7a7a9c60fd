"""The curves found, the searches' progress, and attention before and after."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

import numpy as np

from lpes.drawings import Data, curve_data, draw_curves, draw_fitness, fitness_data, series
from lpes.experiments.config import Config
from lpes.experiments.procedures import ATTENTION
from lpes.runs.settings import Analysis
from lpes.search.found import Found
from posbias.evaluation.sweep import Sweep
from posbias.experiments.runs.sweeps import Runs
from posbias.experiments.tables.declarations import Evidence, Figure

if TYPE_CHECKING:
    import matplotlib.figure


def figures(config: Config, runs: Runs, studied: Sweep) -> Iterator[Figure]:
    cures = (config.cure("lpes", studied),)
    analysis = Analysis(task=studied, cures=cures, prompts=config.analysed_prompts)
    searches = {
        f"{model}, {name}": runs.fits([config.cure("lpes", task)])
        for name in ("kv", "mdqa")
        for model, task in getattr(config, name).items()
    }
    yield Figure(
        name="curves",
        title="The scales found",
        rows=searches,
        data=lambda evidence: curve_data(_found(evidence)),
        draw=draw_curves,
    )
    yield Figure(
        name="fitness",
        title="Fitness by generation",
        rows=searches,
        data=lambda evidence: fitness_data(_found(evidence)),
        draw=draw_fitness,
        note="On the search's own questions, so it overstates the gain.",
    )
    yield Figure(
        name="attention",
        title="The last token's attention over the prompt",
        rows={config.studied.model: [runs.run(ATTENTION, analysis)]},
        data=_attention_data,
        draw=_draw_attention,
        note="The mean over heads, layers and prompts, with the answer in the middle. The first "
        "token is left out, and 1 is an even spread.",
    )


def _found(evidence: Evidence) -> dict[str, Found]:
    return {row: Found(**records[0].result) for row, records in evidence.items()}


def _attention_data(evidence: Evidence) -> Data:
    ((record, *_),) = evidence.values()
    return [
        {"method": method, "place": 100 * (n + 0.5) / len(by_prompt[0]), "attention": float(value)}
        for method, by_prompt in record.result.items()
        for n, value in enumerate(np.mean(by_prompt, axis=0))
    ]


def _draw_attention(figure: "matplotlib.figure.Figure", data: Data) -> None:
    axes = figure.subplots()
    for method, columns in series(data, "method", "place", "attention"):
        axes.semilogy(*columns, "o-", markersize=4, label=method)
    axes.set(xlabel="place in the prompt (%)", ylabel="attention")
    axes.legend()
