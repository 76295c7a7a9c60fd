"""Which networks each of the paper's figures needs."""

from collections.abc import Iterator, Mapping
from itertools import product
from pathlib import Path
from typing import NamedTuple

from pydantic import Field, NonNegativeInt, PositiveInt

from emergence_theory.experiments.cells import gap_cells, sink_cells
from emergence_theory.experiments.theory_figures import theory_figures
from emergence_theory.experiments.training_figures import (
    LONG_TRAINING,
    PAPER_ROWS,
    attention_figure,
    long_training_figure,
)
from emergence_theory.network.setup import (
    BATCH,
    GAPS,
    PROTOCOL,
    TOKENS,
    WIDTH,
    DataScale,
    Encoding,
    Setup,
)
from posbias.evaluation.work import Work
from posbias.experiments.runs.run import Procedure, Run
from posbias.experiments.tables.declarations import Chart, Figure, Plan, Table
from posbias.settings import Settings


def _work(setup: Setup) -> Work:
    """A token passes three square matrices a layer. The backward pass costs twice as much."""
    tokens = (3 * setup.steps * BATCH + 6 * setup.test_sequences) * TOKENS
    return Work(jax_flop=tokens * setup.depth * 6 * WIDTH**2)


def _rehearse(setup: Setup) -> dict[str, object]:
    """A network that is right half of the time, which is the noisiest."""
    return {
        "accuracies": dict.fromkeys(GAPS, (0.5, 0.5)),
        "sinks": dict.fromkeys(("by_sequence", "by_row"), (50.0,) * TOKENS),
    }


TRAIN = Procedure(
    "emergence_theory.train",
    "emergence_theory.network.training:train",
    Setup,
    work=_work,
    rehearsal=_rehearse,
)

# Below this, compiling takes as long as training, so all runs of one shape share a job.
SHORT_RUN = 10_000

ENCODINGS = {"none": "none", "decay mask": "decay", "sinusoidal": "sinusoidal", "RoPE": "rope"}
GAP_CHART = Chart("bars", "", "accuracy gap")
SINK_CHART = Chart("curve", "token", "attention sink (%)")
GAP_NOTE = (
    "The gap a-b is the accuracy with the answer at a minus that with the answer at b, when the "
    "same item stands in both places. It cannot pass 0.554."
)
SINK_NOTE = (
    "sink_percent counts the sequences where a token's mean attention passes 0.2, and is the one "
    "compared with the paper. sink_percent_by_row is the printed formula. The two that start "
    "with uniform are what the mask alone gives. No residuals, and the mean of both layers."
)

Rows = Mapping[str, Mapping[str, object]]  # by row: the fields of `Setup` that it sets


class Config(Settings):
    steps: PositiveInt = PROTOCOL.steps
    test_sequences: PositiveInt = PROTOCOL.test_sequences
    seeds: tuple[NonNegativeInt, ...] = Field(min_length=1)
    data_scale: DataScale = PROTOCOL.data_scale
    depths: tuple[PositiveInt, ...] | None = None  # None: all of the paper's
    encodings: tuple[Encoding, ...] | None = None  # None: all of the paper's
    long_steps: PositiveInt | None = None  # of the figure long_training; None: it is left out
    only: tuple[str, ...] | None = None  # None: all tables and figures

    def includes(self, setup: Setup) -> bool:
        has_depth = self.depths is None or setup.depth in self.depths
        return has_depth and (self.encodings is None or setup.encoding in self.encodings)


class _Layout(NamedTuple):
    numbers: tuple[int, int]  # of the figure on Gaussian data, and with a fixed vocabulary
    title: str
    rows: Rows
    sinks: bool = False


def _by_depth(residual: bool, depths: tuple[int, ...]) -> Rows:
    return {
        f"{label}, depth {depth}": {"encoding": ENCODINGS[label], "depth": depth}
        | {"residual": residual}
        for label, depth in product(("none", "decay mask", "RoPE"), depths)
    }


def _by_mask(answers: str) -> Rows:
    masks = {"no mask": "full", "causal": "causal"}
    return {
        f"{label}, {mask}": {"encoding": ENCODINGS[label], "mask": masks[mask]}
        | {"residual": True, "answers": answers}
        for label, mask in product(("none", "sinusoidal", "RoPE"), masks)
    }


_WINDOWS = {f"sliding window, w={w}": {"mask": f"window:{w}"} for w in (5, 9, 13)}
_PREFIXES = {f"prefix, K={k}": {"mask": f"prefix:{k}"} for k in (2, 4, 6)}
_LAYOUTS = (
    _Layout((4, 13), "Gaps by depth, without residuals", _by_depth(False, (2, 4, 6))),
    _Layout((5, 14), "Gaps by depth, with residuals", _by_depth(True, (2, 6, 10))),
    _Layout((3, 15), "Gaps after training with the answer first or last", _by_mask("ends")),
    _Layout((6, 16), "Gaps after training with the answer first", _by_mask("first")),
    _Layout((7, 17), "Gaps after training with the answer in the middle", _by_mask("middle")),
    _Layout((8, 18), "Gaps after training with the answer last", _by_mask("last")),
    _Layout((10, 21), "Attention sinks under a causal mask", {"causal": {}}, sinks=True),
    _Layout((11, 22), "Attention sinks under a sliding window", _WINDOWS, sinks=True),
    _Layout((12, 23), "Attention sinks under a prefix mask", _PREFIXES, sinks=True),
)
_DATA_SCALES = {
    f"{name}, {scale} 1/64": {"residual": residual, "data_scale": scale}
    for name, residual in (("no residual", False), ("residual", True))
    for scale in ("std", "variance")
}


def plan(config: Config, data: Path | None) -> Plan:
    outputs = [*_trained(config), *theory_figures()]
    scope = f"{config.steps:,} steps and {config.test_sequences:,} test sequences"
    if (config.steps, config.test_sequences) == (PROTOCOL.steps, PROTOCOL.test_sequences):
        scope = f"the paper's protocol: {scope}"
    else:
        scope += f" (the paper: {PROTOCOL.steps:,} and {PROTOCOL.test_sequences:,})"
    if config.encodings:
        scope = f"encoding {', '.join(config.encodings)} only; {scope}"
    if config.depths:
        scope = f"depth {', '.join(map(str, config.depths))} only; {scope}"
    return Plan(scope=scope).holding(outputs).only(config.only)


def _trained(config: Config) -> Iterator[Table | Figure]:
    for index, (vocabulary, suffix) in enumerate(
        [("gaussian", ""), ("fixed", " (fixed vocabulary)")]
    ):
        for layout in _LAYOUTS:
            name = f"figure{layout.numbers[index]}"
            yield Table(
                name=name,
                title=layout.title + suffix,
                rows=_runs(config, name, layout.rows, vocabulary),
                cells=sink_cells if layout.sinks else gap_cells,
                chart=SINK_CHART if layout.sinks else GAP_CHART,
                decimals=1 if layout.sinks else 3,
                note=SINK_NOTE if layout.sinks else GAP_NOTE,
            )
        name = f"figure{(9, 20)[index]}"
        if rows := _runs(config, name, {"causal": {}}, vocabulary):
            yield attention_figure(name, "Attention on one test sequence" + suffix, rows)
    yield Table(
        name="data_scale",
        title="Gaps at depth 2 under the two data scales",
        rows=_runs(config, "data_scale", _DATA_SCALES, "gaussian"),
        cells=gap_cells,
        chart=GAP_CHART,
        decimals=3,
        note="The paper gives its data a variance of 1/64, and its code that standard deviation "
        "(std). Compare with the rows 'none, depth 2' of figure4 and figure5.",
    )
    if config.long_steps:
        longer = config.changed(steps=config.long_steps, seeds=config.seeds[:1])
        by_figure = {f"figure{layout.numbers[0]}": layout.rows for layout in _LAYOUTS}
        networks = {ours: by_figure[figure][row] for ours, (figure, row) in PAPER_ROWS.items()}
        if rows := _runs(longer, LONG_TRAINING, networks, "gaussian"):
            yield long_training_figure(rows)


def _runs(config: Config, table: str, rows: Rows, vocabulary: str) -> dict[str, list[Run]]:
    common = config.model_dump(include={"steps", "test_sequences", "data_scale"})
    runs = {}
    for row, changes in rows.items():
        setup = Setup.model_validate({**common, "vocabulary": vocabulary, **changes})
        if config.includes(setup):
            traits = {"residual": setup.residual, "rope": setup.shape.rope}
            job = "-".join([f"depth{setup.depth}", *filter(traits.get, traits)])
            job = job if config.steps < SHORT_RUN else f"{table}-{job}"
            runs[row] = [Run(TRAIN, setup, seed, job) for seed in dict.fromkeys(config.seeds)]
    return runs
