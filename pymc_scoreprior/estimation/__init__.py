"""Optimisation and multi-start search, and the point estimates that are built on them."""
