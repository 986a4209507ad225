"""Files and queries as records, for `load`."""
