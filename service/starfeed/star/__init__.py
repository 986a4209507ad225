"""Rows of dimensions and facts, key lookup and the calendar."""
