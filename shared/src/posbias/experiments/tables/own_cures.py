"""A paper's config that takes further cures, as rows beside its baselines."""

from typing import Any

from pydantic import Field

from posbias.cures.registry import Treatment, chain_label, chain_of
from posbias.evaluation.sweep import Sweep
from posbias.settings import Settings


class WithOwnCures(Settings):
    # By name, each with its options, as in {"my_file.py:MyCure": {}}.
    cures: dict[str, dict[str, Any]] = Field(default_factory=dict)

    @property
    def own_labels(self) -> list[str]:
        """An installed cure may already have a row, with the paper's options."""
        return [chain_label(name) + ("" if ":" in name else " (added)") for name in self.cures]

    def own_cure(self, label: str, sweep: Sweep) -> tuple[Treatment, ...]:
        name = list(self.cures)[self.own_labels.index(label)]
        return chain_of(name, sweep, self.cures[name], {})
