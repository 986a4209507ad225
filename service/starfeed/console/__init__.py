"""The read-only web page, and the status that it shares with the command line."""
