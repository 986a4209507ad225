"""The star's tables from the model, and the difference between two models."""
