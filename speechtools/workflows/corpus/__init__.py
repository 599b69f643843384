"""Recordings, segments and labels."""
