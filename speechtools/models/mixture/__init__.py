"""Gaussian mixtures and codebooks."""
