"""Connections, errors, locks and pieces of SQL."""
