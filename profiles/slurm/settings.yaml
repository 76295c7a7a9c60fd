# `--config` overrides these. docs/scales.md lists all keys.
where: slurm
backend: auto
keep_models: false
gpus_per_node: 8
gpu_gb: 80
