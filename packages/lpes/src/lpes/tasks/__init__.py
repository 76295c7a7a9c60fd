"""Other benchmarks, on which the scales found for retrieval are tried."""
