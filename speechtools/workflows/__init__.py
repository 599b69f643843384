"""Whole corpora: what the commands call."""
