"""Mending the past: `reprocess`, `retract` and `prune`."""
