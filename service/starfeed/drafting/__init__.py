"""Drafts a model from sample messages. No I/O."""
