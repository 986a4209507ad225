"""Order, fold and plan. No I/O and no clock."""
