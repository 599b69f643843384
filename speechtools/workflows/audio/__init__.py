"""Commands that write audio."""
