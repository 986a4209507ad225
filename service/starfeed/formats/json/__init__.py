"""JSON documents, as trees of elements."""
