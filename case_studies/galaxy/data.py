"""The galaxies, a copy of them with planted errors, and mixtures to simulate."""

from typing import NamedTuple

import numpy as np
from scipy import stats

from case_studies.data import load

# Indices into the sorted velocities, and the factor by which each is overstated.
ERRORS = {15: 2.5, 30: 3.0, 45: 4.0, 60: 5.0}


def load_velocities() -> np.ndarray:
    """Return the 82 velocities in thousands of km/s, with the typing error of R's copy undone."""
    return load("galaxies")["velocity"].replace(26690, 26960).to_numpy() / 1000


def load_contaminated_velocities() -> np.ndarray:
    """Return the velocities with those in ``ERRORS`` overstated."""
    values = load_velocities()
    values[list(ERRORS)] *= list(ERRORS.values())
    return values


class Truth(NamedTuple):
    """A Normal mixture, with its components in rising order of ``mu``."""

    weight: tuple[float, ...]
    mu: tuple[float, ...]
    sigma: tuple[float, ...]

    def simulate_values(self, count: int, rng: np.random.Generator) -> np.ndarray:
        labels = rng.choice(len(self.weight), count, p=self.weight)
        return np.asarray(rng.normal(np.take(self.mu, labels), np.take(self.sigma, labels)))

    def compute_density(self, points: np.ndarray) -> np.ndarray:
        return stats.norm.pdf(points[:, None], self.mu, self.sigma) @ self.weight


TRUTHS = {
    "separate": Truth((0.3, 0.5, 0.2), (-4.0, 0.0, 5.0), (0.7, 1.0, 0.5)),
    "overlapping": Truth((0.6, 0.4), (0.0, 2.5), (1.0, 0.6)),
    "unequal": Truth((0.9, 0.1), (0.0, 5.0), (1.0, 1.5)),
}
