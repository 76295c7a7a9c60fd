"""Training on transformers' `Trainer`."""
