"""Samples to frames. Arrays in, arrays out."""
