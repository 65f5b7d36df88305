"""Operations along the node axes that a numerical integral adds to a batch of parameters."""

import numpy as np
import pytensor.tensor as pt
from pytensor.tensor import TensorVariable

from pymc_scoreprior.graph.tensors import as_float64


def as_first_axis(vector: np.ndarray | TensorVariable, ndim: int) -> TensorVariable:
    """Return ``vector`` followed by ``ndim`` axes of length 1."""
    return pt.shape_padright(pt.as_tensor(vector), ndim)


def append_axis(x: TensorVariable | float) -> TensorVariable:
    """Return ``x`` in double precision, with a new last axis of length 1."""
    return as_float64(x)[..., None]


def merge_last_axes(x: TensorVariable) -> TensorVariable:
    """Flatten the last two axes of ``x``, and keep the static lengths of the others."""
    x = pt.atleast_2d(x)
    shape = [x.shape[i] if size is None else size for i, size in enumerate(x.type.shape)]
    return x.reshape((*shape[:-2], shape[-2] * shape[-1]))


def concatenate_last_axis(*parts: TensorVariable) -> TensorVariable:
    """Concatenate ``parts`` along the last axis, and broadcast the other axes."""
    zero = sum(pt.zeros_like(part[..., :1]) for part in parts)
    return pt.concatenate([part + zero for part in parts], axis=-1)


def find_sorted_successors(x: TensorVariable) -> TensorVariable:
    """Return each element's successor in sorted order along the last axis, or itself if last.

    For a few dozen elements, comparing all pairs is as fast as a sort, which is slow to compile.
    """
    index = pt.arange(x.shape[-1] if x.type.shape[-1] is None else x.type.shape[-1])
    element, other = x[..., None], x[..., None, :]
    is_later = (other > element) | (pt.eq(other, element) & (index > index[:, None]))
    successor = pt.switch(is_later, other, np.inf).min(axis=-1)
    return pt.switch(successor < np.inf, successor, x)


def take_at_argmax(x: TensorVariable, key: TensorVariable, axis: int | tuple) -> TensorVariable:
    """Return the largest ``x`` at which ``key`` is within rounding error of its maximum."""
    maximum = key.max(axis=axis, keepdims=True)
    return pt.switch(key >= maximum - 1e-12 * pt.abs(maximum), x, -np.inf).max(axis=axis)
