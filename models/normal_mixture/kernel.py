"""The compiled iterations of the mixture's sampler: Gibbs updates and swaps between levels.

The data are standardised, so every prior has centre 0 and scale 1. `columns` has shape (feature,
row). A component is a `mean` and a `factor`, the lower Cholesky factor of its covariance before
the `floor` is added to the diagonal. `tempering` describes the levels.

The functions are in one file because numba's cache does not notice a change in another. They take
scratch arrays, since an allocation would cost more than most of them do.
"""

import math
from typing import NamedTuple

import numba
import numpy as np

# numba's cache imports a module by name, so only the installed name may write to it.
_compile = numba.njit(
    cache=__name__.startswith("pymc_scoreprior."), nogil=True, error_model="numpy"
)
# The best width of a one-dimensional random walk, in posterior standard deviations.
_STEP_WIDTH = 2.4
# Below this, `exp` is lost in rounding beside 1.
_NEGLIGIBLE_LOG = -37.0
_LOG_SQRT_2PI = 0.5 * math.log(2 * math.pi)


class States(NamedTuple):
    """Several mixtures. Each array has the leading axes (state, component)."""

    log_weight: np.ndarray
    mean: np.ndarray
    factor: np.ndarray


@_compile
def _compute_whitener(factor: np.ndarray, floor: np.ndarray, whitener: np.ndarray) -> float:
    """Write the inverse Cholesky factor of the covariance to `whitener`.

    Returns the log density of the component at its mean.
    """
    size = len(floor)
    for i in range(size):
        for j in range(i + 1):
            total = floor[i] if i == j else 0.0
            for k in range(j + 1):
                total += factor[i, k] * factor[j, k]
            for k in range(j):
                total -= whitener[i, k] * whitener[j, k]
            whitener[i, j] = math.sqrt(total) if i == j else total / whitener[j, j]
    determinant = 1.0
    for i in range(size):
        reciprocal = 1 / whitener[i, i]
        for j in range(i):
            total = 0.0
            for k in range(j, i):
                total -= whitener[i, k] * whitener[k, j]
            whitener[i, j] = total * reciprocal
        whitener[i, i] = reciprocal
        determinant *= reciprocal
    return math.log(determinant) - size * _LOG_SQRT_2PI


@_compile
def _compute_mean_prior(mean: np.ndarray) -> float:
    """Return the log density of independent `SymmetricLomax` coordinates."""
    product = 1.0
    for value in mean:
        product *= 2 * (1 + abs(value)) ** 2
    return -math.log(product)


@_compile
def _compute_factor_prior(factor: np.ndarray) -> float:
    """Return the log density, up to a constant, of Lomax variances and uniform correlations."""
    size, logp = len(factor), 0.0
    for i in range(size):
        variance = 0.0
        for j in range(i + 1):
            variance += factor[i, j] ** 2
        # The Jacobian from the variances and the correlation matrix to the factor.
        sd = math.sqrt(variance)
        jacobian = (factor[i, i] / sd) ** (size - i) * sd / sd**i
        logp += math.log(jacobian / (1 + variance) ** 2)
    return logp


@_compile
def _draw_lomax() -> float:
    return np.random.standard_exponential() / np.random.standard_exponential()


@_compile
def _draw_symmetric_lomax() -> float:
    return _draw_lomax() if np.random.random() < 0.5 else -_draw_lomax()


@_compile
def _draw_from_prior(mean: np.ndarray, factor: np.ndarray) -> None:
    """Replace a component. Uniform correlations are those of a Wishart with `size + 1` degrees."""
    size = len(mean)
    for i in range(size):
        mean[i] = _draw_symmetric_lomax()
        squared_norm = 2 * np.random.standard_gamma((size + 1 - i) / 2)
        factor[i, i] = math.sqrt(squared_norm)
        for j in range(i):
            factor[i, j] = np.random.standard_normal()
            squared_norm += factor[i, j] ** 2
        multiplier = math.sqrt(_draw_lomax() / squared_norm)
        for j in range(i + 1):
            factor[i, j] *= multiplier


@_compile
def _copy_component(
    mean: np.ndarray, factor: np.ndarray, target_mean: np.ndarray, target_factor: np.ndarray
) -> None:
    for i in range(len(mean)):
        target_mean[i] = mean[i]
        for j in range(i + 1):
            target_factor[i, j] = factor[i, j]


@_compile
def _compute_component_logp(
    mean: np.ndarray,
    factor: np.ndarray,
    floor: np.ndarray,
    count: float,
    centroid: np.ndarray,
    scatter: np.ndarray,
    whitener: np.ndarray,
) -> tuple[float, float]:
    """Return a component's log posterior given its rows, and the log density of proposing `mean`.

    The rows have a `count`, a `centroid` and a `scatter` matrix about it. The proposal is an equal
    mixture of the prior and of the likelihood of the mean.
    """
    size = len(mean)
    log_peak = _compute_whitener(factor, floor, whitener)
    squared_distance, trace = 0.0, 0.0
    for i in range(size):
        whitened = 0.0
        for j in range(i + 1):
            whitened += whitener[i, j] * (mean[j] - centroid[j])
            for k in range(i + 1):
                trace += whitener[i, j] * scatter[j, k] * whitener[i, k]
        squared_distance += count * whitened**2
    mean_prior = _compute_mean_prior(mean)
    log_likelihood = count * log_peak - (trace + squared_distance) / 2
    normal_logp = log_peak + (size * math.log(count) - squared_distance) / 2
    logp = log_likelihood + mean_prior + _compute_factor_prior(factor)
    return logp, np.logaddexp(mean_prior, normal_logp)


@_compile
def _propose_mean(
    mean: np.ndarray, count: float, centroid: np.ndarray, whitener: np.ndarray
) -> None:
    """Write a draw from the proposal of `_compute_component_logp` to `mean`."""
    uses_prior = np.random.random() < 0.5
    for i in range(len(mean)):
        if uses_prior:
            mean[i] = _draw_symmetric_lomax()
            continue
        whitened = np.random.standard_normal() / math.sqrt(count)
        for j in range(i):
            whitened -= whitener[i, j] * (mean[j] - centroid[j])
        mean[i] = centroid[i] + whitened / whitener[i, i]


@_compile
def _propose_factor(factor: np.ndarray, source: int, target: int, count: float) -> float:
    """Add a multiple of column `source` to column `target`, and return the log Jacobian.

    These are Bartlett's coordinates, in which the likelihood is nearly independent however strong
    the correlations are.
    """
    size = len(factor)
    step = _STEP_WIDTH * np.random.standard_normal() / math.sqrt(count + 1)
    if source != target:
        for i in range(source, size):
            factor[i, target] += step * factor[i, source]
        return 0.0
    log_multiplier = step / math.sqrt(2)
    multiplier = math.exp(log_multiplier)
    for i in range(target, size):
        factor[i, target] *= multiplier
    return (size - target) * log_multiplier


@_compile
def _update_component(
    mean: np.ndarray,
    factor: np.ndarray,
    floor: np.ndarray,
    count: float,
    centroid: np.ndarray,
    scatter: np.ndarray,
    new_mean: np.ndarray,
    new_factor: np.ndarray,
    whitener: np.ndarray,
) -> None:
    """Make one Metropolis-Hastings move of each kind, given the component's rows.

    Move -2 proposes a new mean. Move -1 also rescales the factor, with heavy tails, which carries
    a component between narrow on its rows and wide at the prior's centre. Each of the others
    changes one coordinate of the factor.
    """
    size = len(mean)
    logp, log_proposal = _compute_component_logp(
        mean, factor, floor, count, centroid, scatter, whitener
    )
    for move in range(-2, size * size):
        source, target = move // size, move % size
        if move >= 0 and source < target:
            continue
        _copy_component(mean, factor, new_mean, new_factor)
        if move >= 0:
            log_ratio = _propose_factor(new_factor, source, target, count)
        else:
            log_multiplier = _draw_symmetric_lomax() / math.sqrt(count + 1) if move == -1 else 0.0
            multiplier = math.exp(log_multiplier)
            for i in range(size):
                for j in range(i + 1):
                    new_factor[i, j] *= multiplier
            _compute_whitener(new_factor, floor, whitener)
            _propose_mean(new_mean, count, centroid, whitener)
            log_ratio = size * (size + 1) / 2 * log_multiplier
        new_logp, new_log_proposal = _compute_component_logp(
            new_mean, new_factor, floor, count, centroid, scatter, whitener
        )
        if move < 0:
            log_ratio += log_proposal - new_log_proposal
        # A proposal that overflows has a ratio of NaN, and is rejected.
        if new_logp - logp + log_ratio > -np.random.standard_exponential():
            _copy_component(new_mean, new_factor, mean, factor)
            logp, log_proposal = new_logp, new_log_proposal


@_compile
def _compute_row_logp(
    columns: np.ndarray,
    floor: np.ndarray,
    means: np.ndarray,
    factors: np.ndarray,
    start: int,
    stop: int,
    row_logp: np.ndarray,
    whitener: np.ndarray,
) -> None:
    """Write each component's log density at the rows from `start` to `stop` to `row_logp`.

    Its last line is scratch space.
    """
    # Unsigned indices cannot be negative, which lets the loops over rows be vectorised.
    rows = range(np.uint64(start), np.uint64(stop))
    scratch = len(means)
    for k in range(len(means)):
        log_peak = _compute_whitener(factors[k], floor, whitener)
        for row in rows:
            row_logp[k, row] = log_peak
        for i in range(len(floor)):
            for row in rows:
                row_logp[scratch, row] = 0.0
            for j in range(i + 1):
                coefficient, centre = whitener[i, j], means[k, j]
                for row in rows:
                    row_logp[scratch, row] += coefficient * (columns[j, row] - centre)
            for row in rows:
                row_logp[k, row] -= row_logp[scratch, row] ** 2 / 2


@_compile
def _accumulate_terms(
    log_weight: np.ndarray, row_logp: np.ndarray, row: int, exponent: float, cumulative: np.ndarray
) -> float:
    """Write the cumulative sums of `weight * density**exponent` at `row` to `cumulative`.

    They are relative to the largest term, whose log is returned.
    """
    largest = -np.inf
    for k in range(len(log_weight)):
        cumulative[k] = log_weight[k] + exponent * row_logp[k, row]
        largest = max(largest, cumulative[k])
    total = 0.0
    for k in range(len(log_weight)):
        if cumulative[k] - largest > _NEGLIGIBLE_LOG:
            total += math.exp(cumulative[k] - largest)
        cumulative[k] = total
    return largest


@_compile
def _sum_log_likelihood(
    log_weight: np.ndarray,
    row_logp: np.ndarray,
    start: int,
    stop: int,
    exponent: float,
    cumulative: np.ndarray,
) -> float:
    total = 0.0
    for row in range(start, stop):
        total += _accumulate_terms(log_weight, row_logp, row, exponent, cumulative)
        total += math.log(cumulative[-1])
    return total


@_compile
def _draw_labels(
    log_weight: np.ndarray,
    row_logp: np.ndarray,
    exponents: np.ndarray,
    labels: np.ndarray,
    cumulative: np.ndarray,
) -> None:
    """Draw the component of each row that has one of `exponents`, and then the weights."""
    for row in range(len(exponents)):
        _accumulate_terms(log_weight, row_logp, row, exponents[row], cumulative)
        threshold = np.random.random() * cumulative[-1]
        label = 0
        for k in range(len(log_weight) - 1):
            label += cumulative[k] <= threshold
        labels[row] = label
    total = 0.0
    for k in range(len(log_weight)):
        count = 0
        for row in range(len(exponents)):
            count += labels[row] == k
        log_weight[k] = np.random.standard_gamma(1.0 + count)
        total += log_weight[k]
    for k in range(len(log_weight)):
        log_weight[k] = math.log(log_weight[k] / total)


@_compile
def _summarise_rows(
    columns: np.ndarray,
    exponents: np.ndarray,
    labels: np.ndarray,
    counts: np.ndarray,
    centroids: np.ndarray,
    scatters: np.ndarray,
) -> None:
    """Write the sufficient statistics of each component, with `exponents` as case weights."""
    counts.fill(0.0)
    centroids.fill(0.0)
    scatters.fill(0.0)
    for row in range(len(exponents)):
        counts[labels[row]] += exponents[row]
    for i in range(len(columns)):
        for row in range(len(exponents)):
            centroids[labels[row], i] += exponents[row] * columns[i, row]
        for k in range(len(counts)):
            centroids[k, i] /= counts[k]
        for j in range(i + 1):
            for row in range(len(exponents)):
                k = labels[row]
                deviation = exponents[row] * (columns[i, row] - centroids[k, i])
                scatters[k, i, j] += deviation * (columns[j, row] - centroids[k, j])
            for k in range(len(counts)):
                scatters[k, j, i] = scatters[k, i, j]


@_compile
def run_iterations(
    columns: np.ndarray,
    floor: np.ndarray,
    isolated_count: int,
    fractions: np.ndarray,
    row_counts: np.ndarray,
    states: States,
    state_indices: np.ndarray,
    draws: States,
    log_ratios: np.ndarray,
    seed: int,
) -> None:
    """Advance `states`, of which level `i` holds the one at `state_indices[i]`.

    Level `i` has the first `row_counts[i]` rows, and the first `isolated_count` of them have the
    exponent `fractions[i]`. A cycle is two iterations, in which swaps are offered first to the even
    and then to the odd pairs of levels (Syed et al., 2022).

    `log_ratios` has shape (cycle, pair, 2). It receives the log ratio of the upper level's density
    to the lower one's, at the lower and at the upper state. `draws` receives the top level's state
    at evenly spaced cycles.
    """
    np.random.seed(seed)
    size, row_count = columns.shape
    level_count, component_count = states.log_weight.shape
    row_logp = np.empty((component_count + 1, row_count))
    exponents, labels = np.ones(row_count), np.empty(row_count, np.int64)
    cumulative, counts = np.empty(component_count), np.empty(component_count)
    centroids = np.empty((component_count, size))
    scatters = np.empty((component_count, size, size))
    new_mean, new_factor, whitener = np.empty(size), np.empty((size, size)), np.empty((size, size))
    cycles_per_draw = len(log_ratios) // len(draws.log_weight)
    # A literal 0 would make numba compile a second version of each function that receives it.
    first_row = int(np.int64(0))

    for iteration in range(2 * len(log_ratios)):
        cycle = iteration // 2
        for level in range(level_count):
            index, stop = state_indices[level], row_counts[level]
            log_weight, means, factors = (
                states.log_weight[index],
                states.mean[index],
                states.factor[index],
            )
            # The level's part of the pair that is offered a swap in this iteration.
            side = (level + iteration) % 2
            pair = level - side
            is_paired = 0 <= pair < level_count - 1
            upper_stop = row_counts[pair + 1] if is_paired else stop
            _compute_row_logp(columns, floor, means, factors, first_row, stop, row_logp, whitener)
            exponents[:isolated_count].fill(fractions[level])
            _draw_labels(log_weight, row_logp, exponents[:stop], labels, cumulative)
            _summarise_rows(columns, exponents[:stop], labels, counts, centroids, scatters)
            for k in range(component_count):
                if counts[k] == 0:
                    _draw_from_prior(means[k], factors[k])
                    continue
                _update_component(
                    means[k],
                    factors[k],
                    floor,
                    counts[k],
                    centroids[k],
                    scatters[k],
                    new_mean,
                    new_factor,
                    whitener,
                )
            if not is_paired:
                continue

            start = row_counts[pair]
            _compute_row_logp(columns, floor, means, factors, start, upper_stop, row_logp, whitener)
            _compute_row_logp(
                columns, floor, means, factors, first_row, isolated_count, row_logp, whitener
            )
            log_ratio = _sum_log_likelihood(
                log_weight, row_logp, start, upper_stop, 1.0, cumulative
            )
            log_ratio += _sum_log_likelihood(
                log_weight, row_logp, first_row, isolated_count, fractions[pair + 1], cumulative
            )
            log_ratio -= _sum_log_likelihood(
                log_weight, row_logp, first_row, isolated_count, fractions[pair], cumulative
            )
            log_ratios[cycle, pair, side] = log_ratio
            threshold = -np.random.standard_exponential()
            if side == 1 and log_ratios[cycle, pair, 0] - log_ratio > threshold:
                state_indices[level], state_indices[pair] = state_indices[pair], index

        if (iteration + 1) % (2 * cycles_per_draw) == 0:
            draw, top = cycle // cycles_per_draw, state_indices[-1]
            for k in range(component_count):
                draws.log_weight[draw, k] = states.log_weight[top, k]
                _copy_component(
                    states.mean[top, k],
                    states.factor[top, k],
                    draws.mean[draw, k],
                    draws.factor[draw, k],
                )
