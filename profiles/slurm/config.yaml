# A Slurm cluster with a shared file system. profiles/default applies too.
executor: slurm
configfile: settings.yaml
jobs: 64
retries: 1  # a job that ran out of time resumes, and gets twice as long
latency-wait: 60
