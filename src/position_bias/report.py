"""What `position-bias compare` writes and prints."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from matplotlib.figure import Figure

from posbias.experiments.provenance import Provenance
from posbias.files import write_json
from posbias.probe.shape import describe
from posbias.reports.canvas import COLOURS, inline
from posbias.reports.pages import write_page
from posbias.reports.text_tables import to_columns, write_csv
from position_bias.cures import BASE, CURES, Config
from position_bias.findings import Finding, objections, recommend

FORMAT = 1
FILES = ("report.html", "summary.csv", "cures.csv", "result.json")


def write_report(
    out: Path,
    config: Config,
    found: Mapping[str, Finding],
    failures: Mapping[str, str],
    most_rise: float,
    origin: Provenance,
) -> str:
    """Returns a summary for the terminal."""
    base, reasons = found[BASE], objections(found, most_rise)
    chosen, advice = recommend(found, most_rise)
    verdicts = {method: reason or "helps" for method, reason in reasons.items()}
    verdicts |= {chosen: "recommended"} if chosen else {}
    rows = [_row(cure, base, verdicts.get(method, "")) for method, cure in found.items()]
    shape = describe(base.scores)
    notes = [f"The base model: {shape.name}. {shape.advice}", *base.scores.notes]
    notes += [f"{CURES[method]} could not be made: {cause}" for method, cause in failures.items()]
    if not base.log_perplexities:
        notes.append("Perplexity was not measured, so harm could go unseen; give --text FILE.")

    header = ["method", *map(str, base.scores.positions), "mean", "worst", "gain"]
    grid = [[*header, "to make", "an answer", "perplexity", "verdict"]]
    grid += [_line(cure, row) for cure, row in zip(found.values(), rows, strict=True)]
    by_position = [
        {"model": cure.name, "position": position, "n": cure.scores.questions}
        | {"accuracy": value, "low": low, "high": high}
        for cure in found.values()
        for position, (value, low, high) in cure.scores.curve().items()
    ]
    write_csv(out / "summary.csv", by_position)
    write_csv(out / "cures.csv", rows)
    write_page(
        out / "report.html",
        "comparison.html",
        package="position_bias",
        config=config,
        base=base,
        advice=advice,
        chosen=chosen,
        notes=notes,
        grid=grid,
        image=inline(lambda figure: _draw(figure, found)),
        most_rise=most_rise,
        origin=origin,
    )
    result = {"format": FORMAT, "recommended": chosen, "cures": rows, "failed": failures}
    result |= {"settings": config.model_dump(mode="json"), "provenance": origin.model_dump()}
    write_json(out / "result.json", result)
    loading = [f"Load it with position_bias.load({str(out / 'cure')!r})"] * bool(chosen)
    report = f"Report: {out / 'report.html'}"
    return "\n".join([to_columns(grid), "", *notes, advice, *loading, report])


def _row(cure: Finding, base: Finding, verdict: str) -> dict[str, Any]:
    (gain, low, high), change = cure.gain(base), cure.perplexity_change(base)
    return {
        "method": cure.name,
        "mean": cure.mean.value,
        "worst": cure.worst,
        **{"gain": gain, "gain_low": low, "gain_high": high},
        "seconds_to_make": cure.seconds_to_make,
        "seconds_an_answer": cure.seconds_an_answer,
        "perplexity_change": change and change.value,
        "verdict": verdict,
    }


def _line(cure: Finding, row: dict[str, Any]) -> list[str]:
    gain, change, made = f"{row['gain']:+.1f}", row["perplexity_change"], cure.seconds_to_make
    if row["gain_low"] is not None:
        gain += f" [{row['gain_low']:.1f}, {row['gain_high']:.1f}]"
    return [
        cure.name,
        *(f"{estimate.value:.1f}" for estimate in cure.scores.curve().values()),
        f"{row['mean']:.1f}",
        f"{row['worst']:.1f}",
        gain if row["verdict"] else "",
        f"{made:.0f} s" if made < 120 else f"{made / 60:.0f} min",
        f"{1000 * cure.seconds_an_answer:.0f} ms",
        f"{change:+.1f}%" if change is not None and row["verdict"] else "",
        row["verdict"],
    ]


def _draw(figure: Figure, found: Mapping[str, Finding]) -> None:
    axes = figure.subplots()
    for method, cure in found.items():
        number, curve = list(CURES).index(method) if method in CURES else -1, cure.scores.curve()
        style = "k-o" if method == BASE else "--s" if number >= len(COLOURS) - 1 else "-o"
        colour = {} if method == BASE else {"color": COLOURS[number % (len(COLOURS) - 1)]}
        values = [estimate.value for estimate in curve.values()]
        axes.plot(list(curve), values, style, ms=4, label=cure.name, **colour)  # type: ignore[arg-type]
    axes.set(xlabel="position of the gold item", ylabel="accuracy (%)", ylim=(-3, 103))
    axes.set_xticks(list(curve))
    figure.legend(loc="outside right upper")
