"""The etl schema: the log, checkpoints, leases, rejects and the audit trail."""
