"""Regression from MFCCs to formants."""
