"""A mode of a target, summarised by a mean and a covariance."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import scipy

from pymc_scoreprior.estimation.coordinates import IDENTITY, Linearisation
from pymc_scoreprior.estimation.objective import Target
from pymc_scoreprior.estimation.optimise import LogDensity

# The Student-t approximation of a mode has this many degrees of freedom, plus one a dimension.
_BASE_DEGREES_OF_FREEDOM = 6.0


@dataclass(frozen=True, eq=False)
class Mode:
    """An approximation of `target` near one mode, in the coordinates of `linearisation`.

    Points passed to and returned by the methods are in the sampler's own coordinates.
    """

    target: Target
    mean: np.ndarray
    factor: np.ndarray
    """A square root of the covariance, or a vector of standard deviations."""
    draws: np.ndarray
    """Approximate posterior draws. The last is the position from which a pilot run continues."""
    linearisation: Linearisation = IDENTITY
    log_mass: float = 0.0
    """The estimated log integral of the target over this mode, plus `log_offset`."""
    log_offset: float = 0.0
    """A constant added to the target, which makes the modes of different targets comparable."""
    is_near_normal: bool = False

    @cached_property
    def _inverse_factor(self) -> np.ndarray:
        return 1 / self.factor if self.factor.ndim == 1 else np.linalg.inv(self.factor)

    @cached_property
    def log_volume(self) -> float:
        if self.factor.ndim == 1:
            return np.log(self.factor).sum()
        return np.linalg.slogdet(self.factor).logabsdet

    @property
    def centre(self) -> np.ndarray:
        return self.linearisation.backward(self.mean)

    def standardise_point(self, x: np.ndarray) -> np.ndarray:
        centred = self.linearisation.forward(x) - self.mean
        if self.factor.ndim == 1:
            return centred * self._inverse_factor
        return centred @ self._inverse_factor.T

    def unstandardise_point(self, z: np.ndarray) -> np.ndarray:
        centred = z * self.factor if self.factor.ndim == 1 else z @ self.factor.T
        return self.linearisation.backward(self.mean + centred)

    def build_standardised_logp(self) -> LogDensity:
        """Return the target as a log density of the standardised point, up to a constant."""
        logp = self.linearisation.compose(self.target, jacobian=True)
        mean, factor = self.mean, self.factor
        multiply = np.multiply if factor.ndim == 1 else np.matmul

        def compute_standardised_logp(z: np.ndarray) -> tuple[float, np.ndarray]:
            value, gradient = logp(mean + multiply(factor, z))
            return value, multiply(gradient, factor)

        return compute_standardised_logp

    def compute_log_jacobian(self, x: np.ndarray) -> np.ndarray:
        """Return the log determinant of `unstandardise_point`, at its result `x`."""
        return self.log_volume + np.log(self.linearisation.compute_slopes(x)).sum(axis=-1)

    def draw_proposals(self, count: int, rng: np.random.Generator) -> np.ndarray:
        """Return draws from the Student-t approximation."""
        nu = _BASE_DEGREES_OF_FREEDOM + len(self.mean)
        scales = np.sqrt(nu / rng.chisquare(nu, (count, 1)))
        return self.unstandardise_point(scales * rng.normal(size=(count, len(self.mean))))

    def compute_proposal_logp(self, x: np.ndarray) -> np.ndarray:
        """Return the log density of `draw_proposals`."""
        size = len(self.mean)
        nu = _BASE_DEGREES_OF_FREEDOM + size
        squares = (self.standardise_point(x) ** 2).sum(axis=-1)
        constant = scipy.special.gammaln((nu + size) / 2) - scipy.special.gammaln(nu / 2)
        constant -= size / 2 * np.log(nu * np.pi)
        logp = constant - (nu + size) / 2 * np.log1p(squares / nu) - self.compute_log_jacobian(x)
        return np.where(np.isfinite(logp), logp, -np.inf)

    def refit_moments(self, points: np.ndarray, weights: np.ndarray) -> Mode:
        """Return the mode with the weighted moments of `points`, shrunk if the points are few."""
        effective_size = 1 / (weights @ weights)
        sample_weight = effective_size / (effective_size + len(self.mean) + 2)
        standardised = self.standardise_point(points[weights > 0])
        weights = weights[weights > 0]
        shift = weights @ standardised
        centred = standardised - shift
        covariance = sample_weight * (weights * centred.T) @ centred
        covariance += (1 - sample_weight) * np.eye(len(shift))
        return replace(
            self,
            mean=self.mean + self.factor @ shift * sample_weight,
            factor=self.factor @ np.linalg.cholesky(covariance),
        )

    def overlaps(self, other: Mode) -> bool:
        """Return whether the two centres are about as close as two draws from either mode."""
        distances = [
            np.linalg.norm(self.standardise_point(other.centre)),
            np.linalg.norm(other.standardise_point(self.centre)),
        ]
        return bool(max(distances) < np.sqrt(2 * len(self.mean)))


def compute_mode_probabilities(modes: Sequence[Mode]) -> np.ndarray:
    return scipy.special.softmax([mode.log_mass for mode in modes])


def compute_log_membership(modes: Sequence[Mode], x: np.ndarray) -> np.ndarray:
    """Return the log probability that `x` belongs to each mode, along the first axis."""
    logp = np.array([mode.compute_proposal_logp(x) for mode in modes])
    return logp - np.logaddexp.reduce(logp)


@np.errstate(all="ignore")
def label_connected_modes(modes: Sequence[Mode]) -> np.ndarray:
    """Return one label for each mode. Adjacent modes of one target, as on a ridge, share it."""
    is_adjacent = np.array(
        [
            (compute_log_membership(modes, mode.draws) > np.log(0.2)).mean(axis=1) > 0.05
            for mode in modes
        ]
    )
    is_adjacent &= [[mode.target is other.target for other in modes] for mode in modes]
    return scipy.sparse.csgraph.connected_components(is_adjacent, directed=False)[1]


def draw_from_modes(modes: Sequence[Mode], count: int, rng: np.random.Generator) -> np.ndarray:
    """Return `count` draws from the modes in proportion. Calls agree in the mode of each row."""
    quantiles = (np.arange(count) + 0.5) / count
    labels = np.searchsorted(np.cumsum(compute_mode_probabilities(modes)), quantiles)
    return np.array([rng.choice(modes[label].draws) for label in labels])
