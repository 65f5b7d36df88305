"""Closed forms of the log power integral. Importing this package registers them."""

from pymc_scoreprior.integrals.closed_forms import continuous, discrete, multivariate  # noqa: F401
