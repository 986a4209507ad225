"""The pipeline and the operations, against a real PostgreSQL."""
