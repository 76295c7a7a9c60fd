"""The paper's theory in NumPy: rollouts, and a numerical check of each result."""
