"""Detect when PyMC is about to report the pseudo-likelihood as a likelihood.

PyMC requests a logp in the same way for every purpose, so only the call stack tells them apart.
"""

import traceback
import warnings
from collections.abc import Sequence
from typing import Any

from pytensor.compile.ops import TypeCastingOp
from pytensor.graph import Apply, FunctionGraph, Variable, node_rewriter
from pytensor.tensor.rewriting.basic import register_canonicalize

from pymc_scoreprior.compat.models import POINTWISE_FUNCTION_NAMES
from pymc_scoreprior.compat.ops import vectorize_node_dispatcher


def warn_if_pointwise_caller() -> bool:
    """Return whether PyMC is computing a pointwise log-likelihood, and warn if it is.

    An error would discard the draws of a `pm.sample` call that requested the log-likelihood.
    """
    for frame, _ in traceback.walk_stack(None):
        module = frame.f_globals.get("__name__", "")
        if module.startswith("pymc.") and frame.f_code.co_name in POINTWISE_FUNCTION_NAMES:
            if frame.f_locals.get("kind") == "prior":
                return False
            warnings.warn(
                "A `Holder` variable has no pointwise log-likelihood, so -inf is stored for it. "
                "Use `loo`, `compare` and `summary` from pymc_scoreprior in place of ArviZ's "
                "`loo`, `compare` and `psense`.",
                UserWarning,
                stacklevel=1,
            )
            return True
    return False


def _warn_if_smc_caller() -> None:
    modules = (frame.f_globals.get("__name__", "") for frame, _ in traceback.walk_stack(None))
    if any(module.startswith("pymc.smc") for module in modules):
        warnings.warn(
            "With a `Holder` likelihood, SMC's draws are valid, but its "
            "`log_marginal_likelihood` is not a marginal likelihood and gives no Bayes factor. "
            "Compare models with `pymc_scoreprior.compare`.",
            UserWarning,
            stacklevel=1,
        )


class PseudoLikelihoodMarker(TypeCastingOp):
    """An identity Op that marks a log pseudo-likelihood until its graph is compiled.

    The graph of a potential is built once and a frozen model caches its logp, so compilation is
    the only step that always runs below SMC in the call stack.
    """

    def make_node(self, logp: Variable) -> Apply:
        return Apply(self, [logp], [logp.type()])

    def infer_shape(self, node: Apply, shapes: list) -> list:
        return shapes

    def pullback(self, inputs: Any, outputs: Any, cotangents: Sequence[Variable]) -> list[Variable]:
        return list(cotangents)

    def pushforward(
        self, inputs: Any, outputs: Any, tangents: Sequence[Variable]
    ) -> list[Variable]:
        return list(tangents)


@vectorize_node_dispatcher.register(PseudoLikelihoodMarker)
def _vectorize_marker(op: PseudoLikelihoodMarker, node: Apply, logp: Variable) -> list[Variable]:
    return op.make_node(logp).outputs


@node_rewriter([PseudoLikelihoodMarker])
def remove_pseudo_likelihood_marker(fgraph: FunctionGraph, node: Apply) -> list[Variable]:
    _warn_if_smc_caller()
    return [node.inputs[0]]


register_canonicalize(remove_pseudo_likelihood_marker, "fast_compile")
