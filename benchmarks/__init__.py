"""Times starfeed and its peers on one workload. Run it with `make bench`."""
