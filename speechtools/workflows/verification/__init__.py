"""Speaker enrollment and scoring."""
