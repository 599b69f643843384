"""HMM and linear discriminant classifiers."""
