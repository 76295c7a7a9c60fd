"""vLLM as a backend, with a RoPE scale per layer. Only `options` may be imported without it."""
