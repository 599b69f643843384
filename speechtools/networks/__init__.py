"""Neural network inference and training in numpy."""
