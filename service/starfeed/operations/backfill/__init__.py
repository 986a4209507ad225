"""`load`: files and queries as envelopes."""
