"""Scores to figures. Arrays in, numbers out."""
