"""Adapters for the private names of other libraries."""
