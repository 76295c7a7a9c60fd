cores: all
keep-going: true
show-failed-logs: true
quiet: [host, reason]
# After a kill the same command resumes. Each run has a lock of its own, which the system frees.
rerun-incomplete: true
nolock: true
