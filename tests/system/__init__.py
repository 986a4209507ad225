"""starfeed as processes, between real servers."""
