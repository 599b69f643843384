"""Feature archives and model files."""
