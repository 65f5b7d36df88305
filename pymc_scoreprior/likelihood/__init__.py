"""The robust pseudo-likelihood, and the ways to put it in a model."""
