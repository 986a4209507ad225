"""One batch in one transaction, for run, load, replay, migrate and erase."""
