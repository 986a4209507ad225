"""Alembic revisions of the etl schema."""
