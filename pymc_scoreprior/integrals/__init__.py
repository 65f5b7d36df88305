"""Power integrals: the integral or sum of ``q**(1 + gamma)``."""

from pymc_scoreprior.integrals.dispatch import build_log_power_integral, power_integral
from pymc_scoreprior.integrals.registry import register_power_integral

__all__ = ["build_log_power_integral", "power_integral", "register_power_integral"]
