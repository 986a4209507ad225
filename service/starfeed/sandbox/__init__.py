"""Private servers and made-up traffic, for the demo, the tests and the benchmarks."""
