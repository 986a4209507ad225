"""Finds records and their texts in a tree of elements, by the model's paths."""
