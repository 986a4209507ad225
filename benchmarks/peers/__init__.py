"""The programs that starfeed is timed against, each run in a process of its own."""
