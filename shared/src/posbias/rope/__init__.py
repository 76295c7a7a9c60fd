"""Hooks that change a model's rotary position embedding."""
