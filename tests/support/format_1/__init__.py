"""A warehouse that release 0.1 wrote: its story, its dump, and how the dump is made."""
