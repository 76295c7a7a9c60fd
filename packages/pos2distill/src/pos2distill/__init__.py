"""Distillation from good positions into bad ones (Wang et al., EMNLP 2025)."""
