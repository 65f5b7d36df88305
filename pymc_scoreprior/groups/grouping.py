"""Decide whether an effect divides the rows into groups, by moving its elements.

The coefficients of a ridge regression, a spline or a Gaussian process are Normal with a free scale
too. Unlike group effects, several of them act on each row.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pytensor.tensor as pt
from pymc.model.core import BaseModel
from pytensor.graph import ancestors
from pytensor.tensor import TensorVariable

from pymc_scoreprior.estimation.objective import build_pointwise_logp
from pymc_scoreprior.graph.tensors import INTERPRET_WITH_REWRITES
from pymc_scoreprior.groups.effects import Effect
from pymc_scoreprior.likelihood.discovery import Likelihood

# The jitter of the initial point. At the point itself, scales may be equal and factors zero.
_JITTER = 0.3
# The estimates take time and memory in proportion to the square of a group's element count.
_MAX_ELEMENT_COUNT = 12


def unflatten_groups(matrix: np.ndarray, shape: tuple[int, ...], axis: int) -> np.ndarray:
    """Return a matrix with one row for each group as an array of `shape`, grouped on `axis`.

    A single column is repeated.
    """
    other_shape = np.delete(shape, axis)
    matrix = np.broadcast_to(matrix, (shape[axis], other_shape.prod()))
    return np.moveaxis(matrix.reshape(shape[axis], *other_shape), 0, axis)


@dataclass(frozen=True)
class Grouping:
    """An effect of which each row of the model reads one group at most."""

    effect: Effect
    shape: tuple[int, ...]
    axis: int
    """The axis of the effect along which the groups lie."""
    row_groups: Mapping[str, np.ndarray]
    """For each variable that depends on the effect, the group of each row, or -1."""
    has_common_scale: bool

    @property
    def group_count(self) -> int:
        return self.shape[self.axis]

    def count_rows(self, masks: Mapping[str, np.ndarray]) -> np.ndarray:
        """Return the number of each group's rows that are true in `masks`, by variable name."""
        counts = np.zeros(self.group_count, int)
        for name in self.row_groups.keys() & masks.keys():
            groups = self.row_groups[name][masks[name]]
            counts += np.bincount(groups[groups >= 0], minlength=self.group_count)
        return counts

    @property
    def is_shared(self) -> bool:
        """Whether at least half of the groups that have rows have several."""
        counts = self.count_rows({name: rows >= 0 for name, rows in self.row_groups.items()})
        return bool(2 * (counts > 1).sum() >= (counts > 0).sum())

    def flatten(self, array: np.ndarray) -> np.ndarray:
        """Return an array of the effect's shape as a matrix with one row for each group."""
        moved = np.moveaxis(np.broadcast_to(array, self.shape), self.axis, 0)
        return moved.reshape(self.group_count, -1)

    def unflatten(self, matrix: np.ndarray) -> np.ndarray:
        return unflatten_groups(matrix, self.shape, self.axis)


def _build_child_logps(
    model: BaseModel, rv: TensorVariable, likelihoods: Sequence[Likelihood]
) -> dict[str, TensorVariable]:
    """Return the pointwise log density of each term of the model that reads `rv`."""
    wrapped = {each.variable: each for each in likelihoods}
    logps = {}
    for child in [*model.basic_RVs, *model.potentials]:
        if child is rv or rv not in ancestors(child.owner.inputs, blockers=model.basic_RVs):
            continue
        if child in wrapped:
            logps[str(child.name)] = wrapped[child].substitute_value_vars(model).build_log_q()
        else:
            logps[str(child.name)] = build_pointwise_logp(model, child)
    return logps


def _assign_rows(find_changed_rows: Callable, group_count: int) -> np.ndarray | None:
    """Return each row's group, one binary digit at a time, or `None` if a row reads two groups."""
    digits = []
    is_assigned = True
    for digit in range((group_count - 1).bit_length()):
        has_digit = (np.arange(group_count) >> digit) % 2 == 1
        with_digit, without_digit = find_changed_rows(has_digit), find_changed_rows(~has_digit)
        if (with_digit & without_digit).any():
            return None
        is_assigned &= with_digit | without_digit
        digits.append(with_digit * 2**digit)
    return np.where(is_assigned, sum(digits), -1) if np.any(is_assigned) and digits else None


@np.errstate(all="ignore")
def find_grouping(
    model: BaseModel,
    effect: Effect,
    likelihoods: Sequence[Likelihood],
    start: dict[str, np.ndarray],
) -> Grouping | None:
    """Return the groups of `effect`, if it has any, from evaluations near the point `start`."""
    logps = _build_child_logps(model, effect.rv, likelihoods)
    if not logps:
        return None
    (scale,) = model.replace_rvs_by_values([effect.scale])
    outputs = [pt.concatenate([logp.ravel() for logp in logps.values()]), scale]
    outputs += [logp.size for logp in logps.values()]
    evaluate: Any = model.compile_fn(
        outputs, inputs=model.value_vars, mode=INTERPRET_WITH_REWRITES, on_unused_input="ignore"
    )
    rng = np.random.default_rng(0)
    point = {
        name: (value + rng.uniform(0, _JITTER, value.shape)).astype(value.dtype)
        for name, value in start.items()
    }
    base_logp, scale_value, *row_counts = evaluate(point)
    value = point[effect.name]
    steps = rng.uniform(0.5, 1, value.shape)

    axes = [axis for axis in range(value.ndim) if axis != effect.matrix_axis]
    axes = [axis for axis in axes if value.size <= _MAX_ELEMENT_COUNT * value.shape[axis]]
    for axis in sorted(axes, key=lambda axis: -value.shape[axis]):

        def find_changed_rows(is_moved: np.ndarray, axis: int = axis) -> np.ndarray:
            moved_steps = steps * is_moved.reshape(-1, *[1] * (value.ndim - 1 - axis))
            logp = evaluate(point | {effect.name: (value + moved_steps).astype(value.dtype)})[0]
            return abs(logp - base_logp) > 0

        if (groups := _assign_rows(find_changed_rows, value.shape[axis])) is not None:
            row_groups = dict(zip(logps, np.split(groups, np.cumsum(row_counts)[:-1]), strict=True))
            is_matrix = effect.matrix_axis is not None
            has_common_scale = is_matrix or not np.diff(scale_value, axis=axis).any()
            return Grouping(effect, value.shape, axis, row_groups, has_common_scale)
    return None
