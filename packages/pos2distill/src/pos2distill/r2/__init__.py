"""R2: reasoning over scattered documents, taught by the chains from the best placement."""
