"""The model file, the star that it describes, and records."""
