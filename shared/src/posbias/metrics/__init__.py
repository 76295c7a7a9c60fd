"""Scores of answers, and their uncertainty."""
