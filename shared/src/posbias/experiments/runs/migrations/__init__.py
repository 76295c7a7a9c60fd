"""Finding and reading the runs that earlier releases stored."""
