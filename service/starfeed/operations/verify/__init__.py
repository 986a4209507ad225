"""`verify`: every rule, checked against the stored tables."""
