"""Inspect the graphs of a distribution that has no entry in a table of families."""

import pymc as pm
import pytensor.scalar as ps
import pytensor.tensor as pt
from pymc.distributions.custom import CustomSymbolicDistRV
from pytensor.graph.traversal import ancestors
from pytensor.scan.op import Scan
from pytensor.tensor import TensorVariable
from pytensor.tensor.extra_ops import CumOp

from pymc_scoreprior.graph.distributions import has_atoms
from pymc_scoreprior.graph.expressions import get_scalar_op
from pymc_scoreprior.graph.parents import is_random
from pymc_scoreprior.graph.parsing import Distribution
from pymc_scoreprior.graph.rebuilding import LogDensity, replay_graph
from pymc_scoreprior.graph.tensors import as_float64
from pymc_scoreprior.integrals.errors import create_unsupported_error

NESTED_ATOMS = "it has point masses, which are handled only in an outermost Censored or hurdle"
_ATOM_OPS = (ps.Clip, ps.Floor, ps.Ceil, ps.RoundHalfToEven, type(ps.maximum), type(ps.minimum))
_BOUNDED_OP_RANGES: dict[type, tuple[int, int]] = {
    ps.Sigmoid: (0, 1),
    ps.Tanh: (-1, 1),
    ps.Erf: (-1, 1),
    ps.Erfc: (0, 2),
}


def has_point_mass(variable: TensorVariable) -> bool:
    """Return whether a random variable is a point mass, or adds one to a density."""
    return type(variable.owner.op) is pm.DiracDelta.rv_type or has_atoms(variable)


def validate_custom_logp(dist: Distribution, logp: LogDensity) -> None:
    """Raise ``NotImplementedError`` unless ``dist`` has an independent density for each element."""
    if isinstance(dist.op, CustomSymbolicDistRV) and dist.op.inline_logprob:
        draw = dist.op.inner_outputs[0]
        steps: list = [x for x in ancestors([draw]) if x.owner]
        if any(isinstance(x.owner.op, Scan | CumOp) for x in steps):
            raise create_unsupported_error(dist, "its elements depend on each other")
        if isinstance(get_scalar_op(draw), _ATOM_OPS) or any(map(has_point_mass, steps)):
            raise create_unsupported_error(dist, NESTED_ATOMS)
    value = pt.tensor(dtype="float64", shape=(None,) * (dist.variable.ndim + 1))
    try:
        log_q = logp(value)
    except NotImplementedError as error:
        raise create_unsupported_error(dist, "it has no logp") from error
    if log_q.ndim != value.ndim:
        raise create_unsupported_error(dist, "its logp is not one number for each value")
    others = set(ancestors([log_q])) - set(ancestors(dist.variable.owner.inputs))
    if any(map(is_random, others)):
        reason = "its logp is random, or uses a variable that is not a parameter"
        raise create_unsupported_error(dist, reason)


def find_transformed_bounds(dist: Distribution) -> list[TensorVariable]:
    """Return the ends of the support of a bounded function of a draw, such as a LogitNormal."""
    if not isinstance(dist.op, CustomSymbolicDistRV):
        return []
    draw = dist.op.inner_outputs[0]
    steps = list(ancestors([draw]))
    random_steps = list(filter(is_random, steps))
    for x in steps:
        limits = _BOUNDED_OP_RANGES.get(type(get_scalar_op(x)))
        if limits and len(random_steps) == 1 and random_steps[0] in ancestors([x]):
            inputs = dict(zip(dist.op.inner_inputs, dist.variable.owner.inputs, strict=True))
            ends = [pt.atleast_Nd(as_float64(limit), n=x.type.ndim) for limit in limits]
            return [replay_graph(draw, inputs | {x: end}) for end in ends]
    return []
