"""Feature selection and classification."""
