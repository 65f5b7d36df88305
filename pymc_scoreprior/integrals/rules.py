"""The ordered list of integration rules. A distribution gets the first that applies to it."""

from dataclasses import replace
from typing import NoReturn

from pytensor.tensor import TensorVariable

from pymc_scoreprior.graph.distributions import is_discrete
from pymc_scoreprior.graph.parsing import Censored, Distribution, Hurdle, Mixture
from pymc_scoreprior.integrals import closed_forms  # noqa: F401
from pymc_scoreprior.integrals.counts import (
    binomial_table,
    compound,
    families,
    negative_binomial_table,
    poisson_table,
    term_by_term,
)
from pymc_scoreprior.integrals.errors import create_unsupported_error
from pymc_scoreprior.integrals.protocol import Integrand, IntegrationRule
from pymc_scoreprior.integrals.quadrature import integration, mv_normal_mixture, normal_mixture
from pymc_scoreprior.integrals.registry import REGISTERED_RULES


def _reject_multivariate(integrand: Integrand) -> NoReturn:
    reason = "it is multivariate or a time series, and has no closed form"
    raise create_unsupported_error(integrand.dist, reason)


def _integrate_last_component(integrand: Integrand) -> TensorVariable:
    component = integrand.dist.components[-1]
    return select_rule(component).build_log_integral(replace(integrand, dist=component))


def _sum_inflated(integrand: Integrand[Mixture]) -> TensorVariable:
    return compound.add_point_mass(integrand, _integrate_last_component(integrand))


def _integrate_hurdle(integrand: Integrand[Hurdle]) -> TensorVariable:
    return integration.add_point_mass(integrand, _integrate_last_component(integrand))


_INFLATED = IntegrationRule("inflated count", compound.is_inflated, _sum_inflated)
# These follow `REGISTERED_RULES`. Each may assume that no earlier rule applies.
RULES = (
    IntegrationRule(
        "quadrature", mv_normal_mixture.is_applicable, mv_normal_mixture.integrate_mixture
    ),
    IntegrationRule("unsupported", lambda dist: dist.op.ndim_supp > 0, _reject_multivariate),
    IntegrationRule(
        "table", poisson_table.is_applicable, poisson_table.look_up_log_sum, is_costly=False
    ),
    IntegrationRule(
        "table", binomial_table.is_applicable, binomial_table.look_up_log_sum, is_costly=False
    ),
    IntegrationRule(
        "table",
        negative_binomial_table.is_applicable,
        negative_binomial_table.look_up_log_sum,
        is_costly=False,
    ),
    _INFLATED,
    IntegrationRule("fixed-size sum", compound.is_censored_count, compound.sum_censored),
    IntegrationRule("fixed-size sum", compound.is_count_mixture, compound.sum_mixture),
    IntegrationRule("fixed-size sum", families.is_smooth_count, families.sum_smooth_count),
    IntegrationRule(
        "term by term", lambda dist: is_discrete(dist.variable), term_by_term.sum_window
    ),
    IntegrationRule("point masses", lambda dist: isinstance(dist, Hurdle), _integrate_hurdle),
    IntegrationRule(
        "point masses", lambda dist: isinstance(dist, Censored), integration.integrate_censored
    ),
    IntegrationRule("quadrature", normal_mixture.is_applicable, normal_mixture.integrate_mixture),
    IntegrationRule("quadrature", lambda dist: True, integration.integrate_density),
)


def select_rule(dist: Distribution) -> IntegrationRule:
    """Return the first rule that applies to ``dist``."""
    return next(rule for rule in (*REGISTERED_RULES.values(), *RULES) if rule.is_applicable(dist))


def select_dominant_rule(dist: Distribution) -> IntegrationRule:
    """Return the rule that sets the cost: for an inflated count, that of its base distribution."""
    rule = select_rule(dist)
    if rule is _INFLATED and isinstance(dist, Mixture):
        return select_dominant_rule(dist.components[-1])
    return rule
