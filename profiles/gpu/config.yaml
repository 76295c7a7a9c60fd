# One machine with NVIDIA GPUs. profiles/default applies too.
configfile: settings.yaml
