"""Token measurements and figures."""
