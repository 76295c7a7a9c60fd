"""What `position-bias compare` writes and prints."""

import shutil
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from matplotlib.figure import Figure

from posbias.cures.registry import chain_label
from posbias.evaluation.scores import doubts
from posbias.evaluation.shape import describe, disagreement
from posbias.experiments.runs.provenance import Provenance
from posbias.files import link_or_copy
from posbias.models.interface import Usage
from posbias.reports.bill import used_lines
from posbias.reports.canvas import COLOURS, inline
from posbias.reports.pages import Report
from posbias.reports.text_tables import interval, signed, to_columns
from posbias.tasks.task import RETRIEVED
from position_bias.cure_folder import loaders_of
from position_bias.findings import Finding, recommend, verdicts
from position_bias.methods import BASE, RANKING, Config

FORMAT = 1
CURE = "cure"
FILES = ("report.html", "summary.csv", "cures.csv", "result.json")


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class ComparisonReport(Report):
    command = "position-bias compare"

    recommended: str | None
    conclusion: str
    unfinished: Sequence[str]  # the methods that failed, or are still to be tried
    usage: Usage | None  # of a server
    cure_folder: Path  # it exists if a cure is recommended

    def write(self, folder: Path) -> str:
        if self.recommended and not (target := folder / CURE).exists():
            shutil.copytree(self.cure_folder, target, copy_function=link_or_copy)
        return super().write(folder)


def failure_lines(failures: Mapping[str, str]) -> list[str]:
    """One for each cause."""
    labels: dict[str, list[str]] = {}
    for name, cause in failures.items():
        labels.setdefault(cause, []).append(chain_label(name))
    lines = []
    for cause, names in labels.items():
        shared = ", each for the same cause" if len(names) > 1 else ""
        lines.append(f"{', '.join(names)} could not be made{shared}: {cause}.")
    return lines


def comparison_report(
    out: Path,
    config: Config,
    found: Mapping[str, Finding],
    failures: Mapping[str, str],
    on_the_data: list[str],
    on_missing_cures: list[str],
    unfinished: Sequence[str],
    most_rise: float,
    origin: Provenance,
    usage: Usage | None = None,
) -> ComparisonReport:
    base = found[BASE]
    chosen, advice = recommend(found, most_rise)
    if unfinished:
        lacking = f"Incomplete: there is no result for {', '.join(map(chain_label, unfinished))}."
        so_far = f"Among the others, {advice}" if chosen else "No other cure is shown to help."
        advice = f"{lacking} {so_far}"
    for name in filter(None, (BASE, chosen)):
        advice += doubts(found[name].scores, "the base model's" if name == BASE else "this cure's")
    if chosen and not on_the_data and set(RANKING) & set(chosen.split("+")):
        advice += " The best items are those that BM25 ranks highest for the question."
        if config.task.task_name == "kv":
            advice += " On key-value lists, that looks the key up."
    said = verdicts(found, most_rise) | ({chosen: "recommended"} if chosen else {})
    rows = [_row(cure, base, said.get(method, "")) for method, cure in found.items()]
    shape = describe(base.scores)
    on_the_bias = f"The base model: {shape.name}. {shape.advice}{disagreement(base.scores)}"
    notes = [*(on_the_data or [on_the_bias]), *base.scores.notes]
    notes += on_missing_cures
    notes += used_lines(usage)
    if not base.log_perplexities and not config.task.answered_by:
        notes.append("Perplexity was not measured, so harm could go unseen; give --text FILE.")

    header = [
        "method",
        *(str(p or "as retrieved") for p in base.scores.positions),
        "mean",
        "worst",
        "gain",
    ]
    grid = [[*header, "to make", "an answer", "perplexity", "verdict"]]
    grid += [_line(cure, base, said.get(method, "")) for method, cure in found.items()]
    by_position = [row for cure in found.values() for row in cure.marks.rows(model=cure.name)]
    result: dict[str, object] = {
        "format": FORMAT,
        "recommended": chosen,
        "cures": rows,
        "failed": failures,
        "unfinished": list(unfinished),
    }
    if usage:
        result["usage"] = usage.model_dump()
    result |= {"settings": config.model_dump(mode="json"), "provenance": origin.model_dump()}
    return ComparisonReport(
        text="\n".join([to_columns(grid), "", *notes, advice]),
        template="comparison.html",
        package="position_bias",
        page={"config": config, "base": base, "advice": advice, "chosen": chosen, "notes": notes}
        | {"grid": grid, "image": inline(lambda figure: _draw(figure, found))}
        | {"most_rise": most_rise, "origin": origin, "loaders": chosen and loaders_of(chosen)},
        tables={"summary.csv": by_position, "cures.csv": rows},
        details={"result.json": result},
        recommended=chosen,
        unfinished=unfinished,
        conclusion=advice,
        usage=usage,
        cure_folder=out / CURE,
    )


def _row(cure: Finding, base: Finding, verdict: str) -> dict[str, object]:
    """Of cures.csv."""
    gain, low, high = cure.gain(base)
    change = cure.perplexity_change(base)
    return {
        "method": cure.name,
        "mean": cure.mean.value,
        "worst": cure.worst,
        "gain": gain,
        "gain_low": low,
        "gain_high": high,
        "seconds_to_make": cure.seconds_to_make,
        "seconds_an_answer": cure.seconds_an_answer,
        "perplexity_change": change.value if change else None,
        "verdict": verdict,
    }


def _line(cure: Finding, base: Finding, verdict: str) -> list[str]:
    """The base model has no verdict, and no gain or change to show."""
    gain = cure.gain(base)
    change = cure.perplexity_change(base)
    made = cure.seconds_to_make
    return [
        cure.name,
        *(f"{estimate.value:.1f}" for estimate in cure.marks.curve().values()),
        f"{cure.mean.value:.1f}",
        f"{cure.worst:.1f}",
        f"{signed(gain.value, 1)} {interval(gain, 1)}".strip() if verdict else "",
        f"{made:.0f} s" if made < 120 else f"{made / 60:.0f} min",
        f"{1000 * cure.seconds_an_answer:.0f} ms",
        f"{signed(change.value, 1)}%" if change and verdict else "",
        verdict,
    ]


def _draw(figure: Figure, found: Mapping[str, Finding]) -> None:
    axes = figure.subplots()
    if found[BASE].scores.positions == [RETRIEVED]:
        axes.barh([cure.name for cure in found.values()], [c.mean.value for c in found.values()])
        axes.set(xlabel="accuracy on the retriever's passages (%)", xlim=(0, 100))
        axes.invert_yaxis()
        return
    for number, (method, cure) in enumerate(found.items(), -1):
        curve = cure.marks.curve()
        style = "k-o" if method == BASE else "--s" if number >= len(COLOURS) - 1 else "-o"
        colour = {} if method == BASE else {"color": COLOURS[number % (len(COLOURS) - 1)]}
        values = [estimate.value for estimate in curve.values()]
        axes.plot(list(curve), values, style, ms=4, label=cure.name, **colour)  # type: ignore[arg-type]
    axes.set(xlabel="position of the gold item", ylabel="accuracy (%)", ylim=(-3, 103))
    axes.set_xticks(list(curve))
    figure.legend(loc="outside right upper")
