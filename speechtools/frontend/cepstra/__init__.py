"""Mel filterbanks and cepstra."""
