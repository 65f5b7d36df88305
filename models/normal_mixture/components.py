"""Densities, memberships and labels of a mixture's components, from posterior draws."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import scipy
import xarray as xr
from numpy.typing import ArrayLike

import pymc_scoreprior as sp

from ..inputs import read_table

# A component is empty in a draw if it accounts for fewer observations than this.
EMPTY = 0.5
# The number of floats in an intermediate array.
_CHUNK_SIZE = 1_000_000
# Labels are matched on at most this many rows, and in this many passes.
_MAX_MATCHED_ROWS, _MATCHING_PASS_COUNT = 500, 4


class Mixtures(NamedTuple):
    """Several mixtures. Each array has the leading axes (draw, component)."""

    weight: np.ndarray
    mean: np.ndarray
    covariance: np.ndarray

    @classmethod
    def from_posterior(cls, posterior: xr.Dataset) -> Mixtures:
        """Read `posterior`, with all of its sample dimensions flattened into one."""
        shape = (-1, posterior.sizes["component"])
        size = posterior.sizes.get("feature", 1)
        posterior = posterior.transpose(
            ..., "component", "feature", "other_feature", missing_dims="ignore"
        )
        covariance = posterior["covariance"] if size > 1 else posterior["sigma"] ** 2
        return cls(
            posterior["weight"].to_numpy().reshape(shape),
            posterior["mu"].to_numpy().reshape(*shape, size),
            covariance.to_numpy().reshape(*shape, size, size),
        )

    def iterate_log_terms(self, rows: np.ndarray) -> Iterator[np.ndarray]:
        """Yield `log(weight * density)`, with axes (draw, component, row), in chunks of draws."""
        chunk_length = max(_CHUNK_SIZE // (self.weight.shape[1] * rows.size), 1)
        for start in range(0, len(self.weight), chunk_length):
            weight, mean, covariance = (array[start : start + chunk_length] for array in self)
            yield np.log(weight)[..., None] + compute_normal_logp(rows, mean, covariance)

    def iterate_memberships(self, rows: np.ndarray) -> Iterator[np.ndarray]:
        """Yield each row's probability of each component, as `iterate_log_terms` does."""
        for log_terms in self.iterate_log_terms(rows):
            yield scipy.special.softmax(log_terms, axis=1)


def compute_squared_distances(
    rows: np.ndarray, mean: np.ndarray, covariance: np.ndarray
) -> np.ndarray:
    """Return squared Mahalanobis distances, with the batch axes of `mean` and then the rows."""
    whitener = np.linalg.inv(np.linalg.cholesky(covariance))
    return ((whitener @ (rows.T - mean[..., None])) ** 2).sum(axis=-2)


def compute_normal_logp(rows: np.ndarray, mean: np.ndarray, covariance: np.ndarray) -> np.ndarray:
    """Return multivariate Normal log densities, with the axes of `compute_squared_distances`."""
    log_determinant = np.linalg.slogdet(2 * np.pi * covariance).logabsdet
    return -(compute_squared_distances(rows, mean, covariance) + log_determinant[..., None]) / 2


def read_rows(values: Any, name: str, posterior: xr.Dataset) -> np.ndarray:
    """Return the argument `name` as a matrix whose columns are the features of `posterior`."""
    table = read_table(values, name)
    features = posterior["feature"].values.tolist() if "feature" in posterior.dims else [None]
    if set(table.columns) == set(features):
        return table[features].to_numpy()
    is_labelled = hasattr(values, "columns") and len(features) > 1
    if is_labelled or table.shape[1] != len(features):
        expected = f"the columns {features}" if len(features) > 1 else "one column"
        raise ValueError(
            f"`{name}` has the columns {list(table.columns)}. Pass {expected}, as in the data "
            "that were fitted."
        )
    return table.to_numpy()


def density(posterior: xr.Dataset, points: ArrayLike) -> xr.DataArray:
    """Return the mixture's density in each draw, along ``point``. No labelling affects it.

    For a multivariate mixture, ``points`` has one row for each point.
    """
    posterior = xr.Dataset(posterior.data_vars)
    points = sp.read_array([points], "points") if np.ndim(points) == 0 else points
    rows = read_rows(points, "points", posterior)
    log_terms = Mixtures.from_posterior(posterior).iterate_log_terms(rows)
    densities = np.concatenate([np.exp(chunk).sum(axis=1) for chunk in log_terms])
    template = posterior["weight"].isel(component=0, drop=True)
    result = xr.DataArray(
        densities.reshape(*template.shape, -1), template.coords, (*template.dims, "point")
    )
    return result.assign_coords(point=rows[:, 0]) if rows.shape[1] == 1 else result


def relabel(posterior: xr.Dataset, values: ArrayLike) -> xr.Dataset:
    """Permute each draw's components so that a label means the same cluster in every draw.

    The components are matched by the rows of ``values`` that they account for, as in Stephens
    (2000). The labels then follow the median of ``mu``, or of its first feature, with the
    components that are usually empty last. The result gains ``size``, the number of observations
    that each component accounts for, and ``occupied``, the number that are not empty.
    """
    rows, mixtures = read_rows(values, "values", posterior), Mixtures.from_posterior(posterior)
    size = np.concatenate([chunk.sum(axis=2) for chunk in mixtures.iterate_memberships(rows)])
    permutations = _match_components(mixtures, rows)
    median_size, median_mean = (
        np.median(np.take_along_axis(array, permutations, axis=1), axis=0)
        for array in (size, mixtures.mean[..., 0])
    )
    permutations = permutations[:, np.lexsort((median_mean, median_size < EMPTY))]

    weight = posterior["weight"].transpose(..., "component")
    index = xr.Variable(weight.dims, permutations.reshape(weight.shape))
    sizes = weight.copy(data=size.reshape(weight.shape))
    result = posterior.assign(size=sizes, occupied=(sizes >= EMPTY).sum("component"))
    for name, draws in result.data_vars.items():
        if "component" in draws.dims:
            result[name] = draws.variable.isel(component=index)
    return result


def _match_components(mixtures: Mixtures, rows: np.ndarray) -> np.ndarray:
    """Return the component of each label in each draw, by greatest overlap of the memberships."""
    ranks = np.linspace(0, len(rows) - 1, min(len(rows), _MAX_MATCHED_ROWS)).astype(int)
    matched_rows = rows[rows[:, 0].argsort()[ranks]]
    # Products of square roots sum to the Bhattacharyya coefficient.
    roots = np.concatenate([np.sqrt(each) for each in mixtures.iterate_memberships(matched_rows)])
    reference = roots[len(roots) // 2]
    for _ in range(_MATCHING_PASS_COUNT):
        overlaps = reference @ roots.mT
        permutations = np.array(
            [scipy.optimize.linear_sum_assignment(each, maximize=True)[1] for each in overlaps]
        )
        reference = roots[np.arange(len(roots))[:, None], permutations].mean(axis=0)
    return permutations
