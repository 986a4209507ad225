"""The engine: changes to versions, versions to a plan. No I/O and no clock."""
