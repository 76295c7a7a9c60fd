"""What `posbias diff` reports of two probes' folders: a new and an old one, paired by question."""

from collections import Counter
from dataclasses import dataclass, replace
from operator import itemgetter
from pathlib import Path

from pydantic import BaseModel, JsonValue, ValidationError

from posbias.errors import InputError
from posbias.evaluation.evaluate import SAMPLES
from posbias.evaluation.intervals import Estimate
from posbias.evaluation.marks import Marks, contrast
from posbias.evaluation.scores import EARLIER_ANSWERS, Scores, doubts
from posbias.files import read_stored
from posbias.journal import Entry, Journal
from posbias.reports import grid_report, orders_report, probe_report
from posbias.reports.canvas import image_of_curves
from posbias.reports.pages import Report
from posbias.reports.text_tables import interval, signed, to_columns
from posbias.tasks.task import RETRIEVED

FORMAT = 1
MEAN = "mean"
SAMPLE_FIELDS = ("id", "position", "answers", "correct", "guarded", "exact_match", "f1", "flags")

# A question's id, with the number of its use, in case a file has an id twice.
QuestionKey = tuple[str, int]


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class TwoProbesReport(Report):
    faults: list[str]  # for which --strict fails


class _StoredProbe(BaseModel):
    """What is read of probe.json, in every release."""

    settings: dict[str, JsonValue]
    scores: Scores

    @property
    def marked_by(self) -> str:
        """The first release had no `scoring`, and marked a response's first line."""
        usual = "the guarded match" if "scoring" in self.settings else "the first release's match"
        return str(self.settings.get("judge") or self.settings.get("scorer") or usual)


class _StoredGrid(BaseModel):
    unit: str
    items: dict[int, int]  # by length


@dataclass(frozen=True)
class _Side:
    folder: Path
    stored: _StoredProbe
    samples: dict[QuestionKey, dict[int, Entry]]  # and by position

    @property
    def positions(self) -> set[int]:
        return set.intersection(*map(set, self.samples.values()))

    def answers(self, question: QuestionKey) -> list[str]:
        return sorted(next(iter(self.samples[question].values()))["answers"])

    def scores(self, questions: list[QuestionKey], positions: list[int]) -> Scores:
        scores = Scores(items=self.stored.scores.items)
        for question in questions:
            for position in positions:
                scores.add(self.samples[question][position])
        return scores


def is_probe(path: Path) -> bool:
    signs = ("probe.json", "grid.json", orders_report.DETAILS, SAMPLES, f"[0-9]*-*/{SAMPLES}")
    return any(any(path.glob(sign)) for sign in signs)


def changes(new: Marks, old: Marks, parts: int = 1) -> dict[int | str, Estimate]:
    """New less old. The mean has half of the risk, and the positions share the other half.

    `parts` such comparisons share the risk in turn.
    """
    count = len(new.positions)
    if count == 1:
        return {new.positions[0]: contrast(new, old).among(parts)}
    found: dict[int | str, Estimate] = {
        position: contrast(new, old, itemgetter(index)).among(2 * count * parts)
        for index, position in enumerate(new.positions)
    }
    return found | {MEAN: contrast(new, old).among(2 * parts)}


def two_probes_report(new: Path, old: Path) -> TwoProbesReport:
    for path in (new, old):
        if not is_probe(path):
            raise InputError(f"{path}: is no probe's folder, and a probe is compared only with one")
    new_parts = _parts_of(new)
    old_parts = _parts_of(old)
    names = [name for name in new_parts if name in old_parts]
    if not names:
        raise InputError(f"{new} and {old} share no length; name the folder of one length of each")
    notes = [f"Only one probe has this part: {n}." for n in sorted({*new_parts} ^ {*old_parts})]
    faults = []
    rows: list[dict[str, object]] = []
    sections = []
    lines = []
    for name in names:
        after, before, remarks = _paired(new_parts[name], old_parts[name])
        notes += remarks
        marks = {"old": Marks.of(before, "guarded"), "new": Marks.of(after, "guarded")}
        found = changes(marks["new"], marks["old"], len(names))
        faults += _faults(name, found, marks["new"], len(names))
        if EARLIER_ANSWERS in new_parts[name].stored.scores.notes:
            faults.append("The new one's server gave no reply, so its model was not judged.")
        grid = [["position", "old", "new", "change", "interval"]]
        for position, change in found.items():
            was, now = (_accuracy(side, position) for side in marks.values())
            label = "as retrieved" if position == RETRIEVED else str(position)
            numbers = [f"{was:.1f}", f"{now:.1f}", signed(change.value, 1)]
            grid.append([label, *numbers, interval(change, 1)])
            row = {"part": name, "position": position, "n": after.questions, "old": was, "new": now}
            rows.append(row | {"change": change.value, "low": change.low, "high": change.high})
        title = f"{name or 'Accuracy'} ({after.questions} questions)"
        curves = {side: own.curve() for side, own in marks.items()}
        image = None if after.positions == [RETRIEVED] else image_of_curves(curves)
        sections.append({"title": title, "grid": grid, "image": image})
        lines += [title, to_columns(grid), ""]

    faults = list(dict.fromkeys(faults))
    conclusion = " ".join(faults) or "The new one is not worse beyond noise."
    notes = list(dict.fromkeys(notes))
    paths = {"new": str(new), "old": str(old)}
    return TwoProbesReport(
        text="\n".join([*lines, *notes, f"Result: {conclusion}"]),
        template="two_probes.html",
        page={**paths, "sections": sections, "notes": notes, "conclusion": conclusion},
        tables={"changes.csv": rows},
        details={"diff.json": {"format": FORMAT, **paths, "passed": not faults, "faults": faults}},
        faults=faults,
    )


def _accuracy(marks: Marks, position: int | str) -> float:
    return float(marks.values.mean()) if position == MEAN else marks.curve()[position].value


def _faults(name: str, found: dict[int | str, Estimate], new: Marks, parts: int) -> list[str]:
    part = f" ({name})" if name else ""
    all_wrong = replace(new, values=0 * new.values)
    all_right = replace(new, values=all_wrong.values + 100)
    if not any(change.below_zero for change in changes(all_wrong, all_right, parts).values()):
        return [f"{new.questions} shared questions are too few to show any loss{part}."]
    losses = []
    for position, change in found.items():
        if change.below_zero:
            where = "in the mean" if position in (MEAN, RETRIEVED) else f"at position {position}"
            losses.append(f"by {-change.value:.1f} points {where}")
    return [f"The new one is worse beyond noise{part}: {', '.join(losses)}."] if losses else []


def _paired(new: _Side, old: _Side) -> tuple[Scores, Scores, list[str]]:
    """Their scores on the questions and positions that both have, and what a reader should know."""
    both = f"{new.folder} and {old.folder}"
    questions = [question for question in new.samples if question in old.samples]
    if not questions:
        raise InputError(f"{both} share no question; probe both on the same data")
    if others := [q for q in questions if new.answers(q) != old.answers(q)]:
        first = others[0]
        raise InputError(
            f"{both}: {len(others)} of their ids name other questions. The answers to {first[0]} "
            f"are {new.answers(first)!r:.80} and {old.answers(first)!r:.80}; "
            "probe both on the same data, with the same --seed"
        )
    if new.stored.scores.items != old.stored.scores.items:
        raise InputError(
            f"{both} have {new.stored.scores.items} and {old.stored.scores.items} items in a "
            "prompt, so their positions differ; probe both with the same --items"
        )
    positions = sorted(new.positions & old.positions)
    if not positions:
        raise InputError(f"{both} share no position; probe both with the same --positions")

    notes = []
    if alone := len(new.samples.keys() ^ old.samples.keys()):
        notes.append(f"{alone} questions are in only one probe, and are left out.")
    if left_out := sorted(new.positions ^ old.positions):
        notes.append(f"Positions in only one probe are left out: {', '.join(map(str, left_out))}.")
    if new.stored.marked_by != old.stored.marked_by:
        notes.append(
            f"The new one was marked by {new.stored.marked_by}, and the old one by "
            f"{old.stored.marked_by}, which may explain a change."
        )
    after = new.scores(questions, positions)
    before = old.scores(questions, positions)
    doubtful = doubts(after, "the new") + doubts(before, "the old")
    return after, before, notes + ([doubtful.strip()] if doubtful else [])


def _parts_of(folder: Path) -> dict[str, _Side]:
    """Each length, and a log's own order, by a name for a reader. The only length has none."""
    lengths = {"": folder}
    try:
        if (folder / "grid.json").exists():
            grid = _StoredGrid(**read_stored(folder / "grid.json", grid_report.FORMAT))
            lengths = {f"{n:,} {grid.unit}": folder / f"{n}-{grid.unit}" for n in grid.items}
        parts = {}
        for name, path in lengths.items():
            if not (path / "probe.json").exists():
                if (path / orders_report.DETAILS).exists():
                    raise InputError(f"{path}: has no accuracy to compare: no question was scored")
                raise InputError(f"{path}: its probe has not finished; run it again")
            details = read_stored(path / "probe.json", probe_report.FORMAT)
            stored = _StoredProbe(**details)
            parts[name] = _side(path, stored)
            if "retrieved" in details:
                label = ", ".join(filter(None, [name, "the retriever's order"]))
                parts[label] = _side(path / "retrieved", stored)
    except ValidationError as error:
        field = error.errors()[0]["loc"][0]
        raise InputError(f"{folder}: holds no probe's accuracies: no valid {field!r}") from None
    return parts


def _side(folder: Path, stored: _StoredProbe) -> _Side:
    samples: dict[QuestionKey, dict[int, Entry]] = {}
    uses: Counter[tuple[str, int]] = Counter()
    for sample in Journal(folder / SAMPLES, SAMPLE_FIELDS).entries.values():
        asked = sample["id"], sample["position"]
        uses[asked] += 1
        samples.setdefault((sample["id"], uses[asked]), {})[sample["position"]] = sample
    if not samples:
        raise InputError(f"{folder / SAMPLES}: is missing or empty, and pairing needs it")
    return _Side(folder, stored, samples)
