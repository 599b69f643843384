"""Voice quality and spectral shape: HNR, CPP, H1*-H2*, jitter, shimmer, intensity and spectral moments."""
