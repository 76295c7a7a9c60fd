"""Trained networks to the cells of the paper's figures."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from emergence_theory.masks import make_mask
from emergence_theory.network.setup import GAPS, LABELS, PROTOCOL, TOKENS, Setup
from emergence_theory.sinks import sinks_by_row, sinks_by_sequence, uniform_maps
from posbias.evaluation.intervals import RISK, Estimate, normal_quantile, over_seeds, within
from posbias.experiments.runs.run import Record
from posbias.experiments.tables.declarations import Address, Cell, Evidence, Noise

# The rival place has the other class's label in 4 of 7 sequences, and the two may be the same.
LARGEST_GAP = 4 / 7 * (1 - 1 / LABELS)
NEGLIGIBLE_GAP = 0.05  # a tenth of the largest possible gap
NEGLIGIBLE_SINK = 5.0
SINK_PLOT_ERROR = 0.5
PAPER_GAP_SEEDS = 5
PAPER_SINK_SEEDS = 1  # its values are multiples of 0.01%, as from one run's 10,000 sequences


def gap_and_variance(record: Record, gap: str) -> tuple[float, float]:
    """The variance is that of one pair of test sequences."""
    first, second = record.result["accuracies"][gap]
    return first - second, first * (1 - first) + second * (1 - second)


def over_sequences(
    records: Sequence[Record], by_seed: np.ndarray, variance: float, whole: float
) -> Estimate:
    """Of a share of the test sequences, which is `whole` if all count.

    `variance` is that of one sequence. One seed has the normal interval of sampling alone, and
    the interval of several also covers Student's over the seeds.
    """
    sequences = records[0].settings["test_sequences"]
    step = whole / sequences
    value = float(np.mean(by_seed))
    error = max(np.sqrt(variance / sequences), step) / np.sqrt(np.size(by_seed))
    reach = normal_quantile(RISK) * float(error)
    return Estimate(value, value - reach, value + reach).covering(over_seeds(by_seed, step))


def gap_cells(evidence: Evidence) -> Iterator[Cell]:
    for row, records in evidence.items():
        for gap in GAPS:
            values, variances = np.transpose([gap_and_variance(record, gap) for record in records])
            variance = float(variances.mean())
            noise = _noise(records, list(values), variance, PAPER_GAP_SEEDS, NEGLIGIBLE_GAP)
            estimate = over_sequences(records, values, variance, whole=1)
            estimate = within(estimate, -LARGEST_GAP, LARGEST_GAP)
            yield Cell(row, gap, "gap", estimate, *_sizes(records), noise)


def sink_cells(evidence: Evidence) -> Iterator[Cell]:
    for row, records in evidence.items():
        for metric, measure in (("sink_percent", "by_sequence"), ("sink_percent_by_row", "by_row")):
            by_token = np.array([record.result["sinks"][measure] for record in records]).T
            for token, values in enumerate(by_token, 1):
                variance = float((values * (100 - values)).mean())
                limits = PAPER_SINK_SEEDS, NEGLIGIBLE_SINK, SINK_PLOT_ERROR
                noise = _noise(records, list(values), variance, *limits)
                estimate = within(over_sequences(records, values, variance, whole=100), 0, 100)
                yield Cell(row, str(token), metric, estimate, *_sizes(records), noise)

        mask = make_mask(records[0].settings["mask"], TOKENS)
        for metric, sinks in (("uniform", sinks_by_sequence), ("uniform_by_row", sinks_by_row)):
            for token, value in enumerate(sinks(uniform_maps(mask), mask), 1):
                yield Cell(row, str(token), metric, Estimate(float(value)), n=1, seeds=0)


def noise_of_value(address: Address, value: float, n: int) -> Noise | None:
    """A gap's two accuracies are not given, so each is taken to vary as much as one can."""
    if address[3] == "gap":
        noise = Noise(0.5 / n, 0.5 / PROTOCOL.test_sequences, None, PAPER_GAP_SEEDS, NEGLIGIBLE_GAP)
        return replace(noise, limits=(-LARGEST_GAP, LARGEST_GAP))
    if address[3] == "sink_percent":
        variance = value * (100 - value)
        sampling = variance / n, variance / PROTOCOL.test_sequences
        return Noise(*sampling, None, PAPER_SINK_SEEDS, NEGLIGIBLE_SINK, SINK_PLOT_ERROR)
    return None


def _sizes(records: Sequence[Record]) -> tuple[int, int]:
    return records[0].settings["test_sequences"], len(records)


def _noise(
    records: Sequence[Record],
    values: list[float],
    variance_of_one_sequence: float,
    paper_seeds: int,
    widest: float,
    plot_error: float = 0.0,
) -> Noise | None:
    setup = Setup(**records[0].settings)
    if setup.steps != PROTOCOL.steps or setup.test_sequences < PROTOCOL.test_sequences:
        return None
    return Noise(
        sampling=variance_of_one_sequence / setup.test_sequences,
        paper_sampling=variance_of_one_sequence / PROTOCOL.test_sequences,
        over_seeds=float(np.var(values, ddof=1)) if len(values) > 1 else None,
        paper_seeds=paper_seeds,
        widest=widest,
        plot_error=plot_error,
    )
