"""From the bytes that were sent to a tree: the hook, packing, the charset and the format."""
