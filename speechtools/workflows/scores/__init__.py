"""Score normalization, calibration and evaluation."""
