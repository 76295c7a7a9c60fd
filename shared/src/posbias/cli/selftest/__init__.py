"""Every kind of job on random weights, compared with the CPU."""
