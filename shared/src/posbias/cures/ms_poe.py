"""Ms-PoE at its published settings: a RoPE scale for each head, chosen from each prompt."""

from posbias.cures.cure import Cure, Fitted
from posbias.models.subject import Subject


class MsPoE(Cure):
    label = "Ms-PoE"
    needs = "rope"
    effort = 1.5
    complexity = 70

    def check_model(self, subject: Subject) -> None:
        from posbias.rope.families import check_heads

        check_heads(subject.config)

    def apply(self, subject: Subject, fitted: Fitted) -> Subject:
        from posbias.cures.ms_poe_hooks import ms_poe

        # It takes batches, and its hooks themselves ask the backend for whole prompts.
        return subject.patched(ms_poe, "ms-poe", shares_prefixes=True)
