"""Alembic only writes the SQL. `starfeed migrate` runs it, in one transaction with the star's."""

from alembic import context

attributes = context.config.attributes
context.configure(
    dialect_name="postgresql",
    dialect_opts={"paramstyle": "named"},
    literal_binds=True,
    transactional_ddl=False,
    version_table=attributes["version_table"],
    version_table_schema=attributes["schema"],
)
context.run_migrations(schema=attributes["schema"])
