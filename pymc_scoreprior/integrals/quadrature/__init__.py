"""Numerical power integrals of continuous univariate distributions."""
