"""Which finished runs may be set against each other, question by question."""

from collections.abc import Sequence

from posbias.experiments.runs.run import Record


def same_inputs(*sides: Sequence[Record]) -> bool:
    """All sides have runs, and one name never stands for other weights or another file."""
    inputs = {pair for side in sides for record in side for pair in record.inputs.items()}
    return all(sides) and len(dict(inputs)) == len(inputs)
