"""Recipes that rebuild the networks in speechtools/bundled. They are not part of the package."""
