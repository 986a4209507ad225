"""Rows of cells, from delimited text or a query."""
