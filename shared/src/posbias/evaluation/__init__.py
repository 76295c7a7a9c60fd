"""Asking a subject a task, and what its scores show."""
