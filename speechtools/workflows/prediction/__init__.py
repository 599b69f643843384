"""Formant prediction from MFCCs."""
