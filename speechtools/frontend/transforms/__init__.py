"""Transforms of feature frames."""
