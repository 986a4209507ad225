"""Bytes and rows to typed records. No I/O."""
