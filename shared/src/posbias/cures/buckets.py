"""Attention Buckets at its published settings: a pass for each of seven RoPE bases."""

from posbias.cures.cure import Cure, Fitted
from posbias.models.subject import Subject


class AttentionBuckets(Cure):
    label = "Attention Buckets"
    needs = "rope"
    effort = 7
    complexity = 90

    def check_model(self, subject: Subject) -> None:
        from posbias.cures.buckets_hooks import check_buckets

        check_buckets(subject.config)

    def apply(self, subject: Subject, fitted: Fitted) -> Subject:
        from posbias.cures.buckets_hooks import attention_buckets

        return subject.patched(attention_buckets, "buckets", shares_prefixes=True)
