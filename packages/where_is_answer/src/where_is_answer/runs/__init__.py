"""The workers behind the paper's tables."""
