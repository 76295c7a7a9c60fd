"""Declared runs and tables, their stored results, and the comparison with the papers."""
