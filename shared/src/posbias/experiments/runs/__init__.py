"""Runs: their keys, their cost, their workers and their store."""
