"""Measures of what scales do to a model, and of what they cost."""
