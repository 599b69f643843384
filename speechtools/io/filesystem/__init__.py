"""Inputs, atomic outputs and directory search."""
