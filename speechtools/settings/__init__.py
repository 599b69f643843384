"""Every setting, declared once and without numpy, so that `--help` is quick."""
