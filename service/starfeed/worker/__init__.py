"""The consume, load, acknowledge loop."""
