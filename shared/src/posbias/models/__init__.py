"""Who answers: weights under transformers or vLLM, a server, or a function."""
