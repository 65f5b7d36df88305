"""The eight schools under five priors, sampled and checked against quadrature."""
