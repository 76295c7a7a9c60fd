"""Position interpolation (Chen et al., arXiv 2306.15595): one fixed scale on every layer."""

from posbias.cures.cure import Fitted, ScalesCure
from posbias.models.subject import Subject

SCALE = 1.5  # as in Ms-PoE's comparison


class PositionInterpolation(ScalesCure):
    label = "PI"
    complexity = 10

    def scales(self, subject: Subject, fitted: Fitted) -> list[float]:
        return [SCALE] * subject.layers

    def apply(self, subject: Subject, fitted: Fitted) -> Subject:
        return subject.scaled(self.scales(subject, fitted), identity="pi")
