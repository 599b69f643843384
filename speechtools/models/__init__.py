"""Frames to models and scores. Arrays in, arrays out."""
