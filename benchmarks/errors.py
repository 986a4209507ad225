"""The one failure that the benchmark expects."""


class InvalidRun(Exception):
    """A tool failed or did not do the whole job, so its time would mean nothing."""
