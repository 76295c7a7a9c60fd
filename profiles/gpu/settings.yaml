# `--config` overrides these. docs/scales.md lists all keys.
where: gpu
backend: auto
keep_models: false
