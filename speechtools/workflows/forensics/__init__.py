"""Forensic voice comparison: from recordings to a validated likelihood ratio."""
