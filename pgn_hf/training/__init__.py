"""The training run, metrics and model cards."""
