"""Read values from the structure of an expression, without evaluating it."""

import pytensor.scalar as ps
import pytensor.tensor as pt
from pytensor.graph import Variable
from pytensor.graph.basic import equal_computations
from pytensor.tensor import TensorVariable
from pytensor.tensor.elemwise import DimShuffle
from pytensor.tensor.exceptions import NotScalarConstantError

from pymc_scoreprior.graph.tensors import as_float64


def get_constant_value(x: TensorVariable | float) -> float | None:
    """Return the constant that every element of ``x`` equals, or ``None`` if there is none."""
    try:
        return float(pt.get_underlying_scalar_constant_value(pt.as_tensor(x)))
    except NotScalarConstantError:
        return None


def get_scalar_op(x: Variable) -> ps.ScalarOp | None:
    """Return the elementwise operation that produced ``x``, or ``None`` if there is none."""
    return getattr(x.owner.op, "scalar_op", None) if x.owner else None


def build_complementary_pair(p: TensorVariable) -> tuple[TensorVariable, TensorVariable]:
    """Return ``p`` and ``1 - p`` in double precision, without cancellation where possible.

    NegativeBinomial stores ``p = alpha / (mu + alpha)`` as a ratio or as a sigmoid, and subtracting
    it from 1 would lose a small mean. These two forms have an exact complement.
    """
    if p.owner is not None and isinstance(p.owner.op, DimShuffle):
        inner, complement = build_complementary_pair(p.owner.inputs[0])
        return inner.dimshuffle(p.owner.op.new_order), complement.dimshuffle(p.owner.op.new_order)
    if isinstance(get_scalar_op(p), ps.Sigmoid):
        log_odds = as_float64(p.owner.inputs[0])
        return pt.sigmoid(log_odds), pt.sigmoid(-log_odds)
    if isinstance(get_scalar_op(p), ps.TrueDiv):
        numerator, denominator = p.owner.inputs
        addends = denominator.owner.inputs if isinstance(get_scalar_op(denominator), ps.Add) else []
        if len(addends) == 2 and equal_computations([numerator], [addends[1]]):
            mu, alpha = map(as_float64, addends)
            return alpha / (alpha + mu), mu / (alpha + mu)
    p = as_float64(p)
    return p, 1 - p
