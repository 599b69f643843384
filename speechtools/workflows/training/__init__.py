"""Training of mixtures and codebooks."""
