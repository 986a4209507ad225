"""Traffic through three workers under faults, checked against the reference: `make chaos`."""
