"""Raise an error where a draw from a heavy-tailed prior would overflow a count.

On the numba backend, a Poisson draw with a rate above 2**63 is a wrong integer, and a negative
binomial draw divides by zero. Importing this module registers a rewrite that checks the parameters
of such draws. It changes only graphs that draw both one of the priors and a count from it.
"""

from collections.abc import Callable
from typing import Any

import pytensor.tensor as pt
from pymc.distributions.truncated import TruncatedRV
from pytensor.compile import optdb
from pytensor.graph import Apply, FunctionGraph, Variable, ancestors
from pytensor.graph.rewriting.basic import GraphRewriter
from pytensor.raise_op import CheckAndRaise
from pytensor.tensor.random.basic import GeometricRV, NegBinomialRV, PoissonRV

from pymc_scoreprior.compat.random_variables import get_core_op
from pymc_scoreprior.graph.tensors import apply_op
from pymc_scoreprior.priors.random_variable import PriorRV

# Half of the largest int64.
_MAX_COUNT = 2.0**62
# A standard exponential variable exceeds this with probability 4e-18.
_MAX_EXPONENTIAL = 40.0


def _overflows_poisson(mu: Any) -> Any:
    return mu > _MAX_COUNT


def _overflows_geometric(p: Any) -> Any:
    return p * _MAX_COUNT < _MAX_EXPONENTIAL


def _overflows_negative_binomial(n: Any, p: Any) -> Any:
    # The count is Poisson, with a rate of `(1 - p) / p` times a Gamma(n) variable.
    return (1 - p) * (2 * n + _MAX_EXPONENTIAL) > p * _MAX_COUNT


_OVERFLOW_CONDITIONS: dict[type, Callable[..., Any]] = {
    PoissonRV: _overflows_poisson,
    GeometricRV: _overflows_geometric,
    NegBinomialRV: _overflows_negative_binomial,
}


def _describe_priors(parameters: list[Variable]) -> list[str]:
    """Return the name and family of each of this package's priors that `parameters` depend on."""
    descriptions = set()
    for variable in ancestors(parameters):
        op = get_core_op(variable)
        op = op.base_rv_op if isinstance(op, TruncatedRV) else op
        if isinstance(op, PriorRV):
            family = type(op).__name__.removesuffix("RV")
            descriptions.add(f"`{variable.name}` ({family})" if variable.name else family)
    return sorted(descriptions)


def _add_overflow_check(fgraph: FunctionGraph, node: Apply) -> None:
    """Check the parameters of `node` if it draws a count that depends on one of the priors."""
    op = get_core_op(node.outputs[0])
    if (overflows := _OVERFLOW_CONDITIONS.get(type(op))) is None:
        return
    parameters = node.inputs[-len(op.ndims_params) :]
    if not (descriptions := _describe_priors(parameters)):
        return
    check = CheckAndRaise(
        OverflowError,
        f"A draw from the heavy-tailed prior of {' or '.join(descriptions)} makes a count overflow "
        "int64. Put `Lomax` on the mean itself instead of `SymmetricLomax` on its logarithm. Give "
        "coefficients behind a log link a Normal prior, or bound them with `pm.Truncated`.",
    )
    has_overflow = pt.as_tensor(overflows(*parameters).any(), allow_xtensor_conversion=True)
    (checked_parameter,) = apply_op(check, parameters[-1], ~has_overflow)
    fgraph.change_node_input(node, len(node.inputs) - 1, checked_parameter)


class _CheckCountOverflow(GraphRewriter):
    def apply(self, fgraph: FunctionGraph) -> None:
        for node in list(fgraph.apply_nodes):
            _add_overflow_check(fgraph, node)


# PyTensor inlines the priors' Ops at position -0.01, after which they cannot be recognised.
optdb.register(
    "scoreprior_check_count_overflow",
    _CheckCountOverflow(),
    "fast_run",
    "fast_compile",
    position=-0.02,
)
