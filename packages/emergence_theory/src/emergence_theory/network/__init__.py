"""The paper's small attention network, its data and its training, in JAX."""
