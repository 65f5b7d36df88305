"""Read a fit: outliers, cross-validation, influence and a summary."""
