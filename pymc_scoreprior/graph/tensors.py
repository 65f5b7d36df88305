"""Conversions, polynomials and the compilation modes for graphs that run only a few times."""

import math
from collections.abc import Sequence
from functools import reduce
from numbers import Real
from typing import Any, cast

import pytensor.tensor as pt
from pymc.pytensorf import floatX
from pytensor.compile import optdb
from pytensor.compile.builders import OpFromGraph
from pytensor.compile.mode import Mode
from pytensor.compile.rewriting import inline_ofg_node
from pytensor.graph import Op, Variable, node_rewriter
from pytensor.graph.rewriting.basic import dfs_rewriter
from pytensor.tensor import TensorConstant, TensorLike, TensorVariable

# Under the Python linker, PyTensor still compiles each inner graph to C: half a minute for a few
# Ops such as `logsumexp`. A mode that includes this rewrite has no such graphs.
INLINE_INNER_GRAPHS = "scoreprior_inline_inner_graphs"
_inline = node_rewriter([OpFromGraph])(lambda fgraph, node: inline_ofg_node(node))
# PyTensor prepares inner graphs for linking at position 49.6.
optdb.register(INLINE_INNER_GRAPHS, dfs_rewriter(_inline), position=49.55)

# For graphs that run once, where rewriting and compiling would cost more than they save.
INTERPRET = Mode(linker="py", optimizer="None").including(INLINE_INNER_GRAPHS)
# For graphs that run a few hundred times, or need the basic rewrites.
INTERPRET_WITH_REWRITES = Mode(linker="py", optimizer="fast_compile").including(INLINE_INNER_GRAPHS)


def validate_number(name: str, value: Any, minimum: float) -> float:
    """Return the argument ``name`` as a float, if it is a finite number of at least ``minimum``."""
    if not isinstance(value, Real):
        raise TypeError(f"`{name}` must be a plain number, not {type(value).__name__}.")
    if not minimum <= float(value) < math.inf:
        raise ValueError(f"`{name}` must be finite and at least {minimum}, but it is {value}.")
    return float(value)


def as_float(value: TensorLike) -> TensorVariable:
    """Return ``value`` as a tensor of dtype ``floatX``, also if it is an integer.

    Constants stay constants, so that they print as numbers.
    """
    tensor = pt.as_tensor_variable(value)
    if isinstance(tensor, TensorConstant):
        return pt.constant(floatX(tensor.data))
    return floatX(tensor)


def as_float64(value: Any) -> TensorVariable:
    """Return ``value`` in double precision, which numerical integrals need at any ``floatX``."""
    tensor = pt.as_tensor(value)
    # PyMC recognises an absent bound only if it is still a constant infinity.
    if isinstance(tensor, TensorConstant):
        return pt.constant(tensor.data.astype("float64"))
    return tensor.astype("float64")


def apply_op(op: Op, *inputs: Variable) -> list[TensorVariable]:
    """Return the outputs of ``op(*inputs)``, which PyTensor annotates as a union of base types."""
    return cast(list[TensorVariable], op(*inputs, return_list=True))


def evaluate_polynomial[X](coefficients: Sequence[Any], x: X) -> X:
    """Evaluate at ``x`` the polynomial with these ``coefficients``, lowest power first."""
    return reduce(lambda value, coefficient: value * x + coefficient, reversed(coefficients))
