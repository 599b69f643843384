"""Feature extraction from audio."""
