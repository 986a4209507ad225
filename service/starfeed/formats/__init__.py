"""Bodies to typed records. No I/O."""
