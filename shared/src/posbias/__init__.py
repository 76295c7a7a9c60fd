"""Data, RoPE patching, model backends, metrics, experiments and reports for position bias."""
