"""Finding the scales."""
