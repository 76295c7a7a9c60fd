"""Accuracy by position, for any model."""
