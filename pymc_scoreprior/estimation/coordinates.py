"""Coordinates in which the sinh transform of `SymmetricLomax` variables is undone.

A regression's posterior is close to Normal in its coefficients. The transform bends it into a
curved ridge, which stops an optimiser and defeats a Normal approximation.
"""

from dataclasses import dataclass

import numpy as np

from pymc_scoreprior.estimation.optimise import LogDensity


@dataclass(frozen=True)
class Linearisation:
    """The map `u = width * sinh(x / width)` on the coordinates in `indices`.

    `x` is the sampler's unconstrained vector. The methods act on the last axis.
    """

    indices: np.ndarray
    widths: np.ndarray

    def select(self, mask: np.ndarray) -> Linearisation:
        """Return the map on those of `indices` where `mask` is true."""
        return Linearisation(self.indices[mask], self.widths[mask])

    def forward(self, x: np.ndarray) -> np.ndarray:
        u = np.array(x, dtype=float)
        u[..., self.indices] = self.widths * np.sinh(u[..., self.indices] / self.widths)
        return u

    def backward(self, u: np.ndarray) -> np.ndarray:
        x = np.array(u, dtype=float)
        x[..., self.indices] = self.widths * np.arcsinh(x[..., self.indices] / self.widths)
        return x

    def compute_slopes(self, x: np.ndarray) -> np.ndarray:
        """Return `dx/du` for every coordinate."""
        slopes = np.ones(x.shape)
        slopes[..., self.indices] = 1 / np.cosh(x[..., self.indices] / self.widths)
        return slopes

    def compose(self, logp: LogDensity, *, jacobian: bool = False) -> LogDensity:
        """Return `logp` as a function of `u`. With `jacobian` it is a log density of `u`."""
        if not self.indices.size:
            return logp
        indices, widths = self.indices, self.widths

        def compute_logp(u: np.ndarray) -> tuple[float, np.ndarray]:
            angles = np.arcsinh(u[indices] / widths)
            x = u.copy()
            x[indices] = widths * angles
            value, gradient = logp(x)
            stretch = np.cosh(angles)
            if jacobian:
                value -= np.log(stretch).sum()
                gradient[indices] -= np.tanh(angles) / widths
            gradient[indices] /= stretch
            return value, gradient

        return compute_logp


IDENTITY = Linearisation(np.zeros(0, int), np.zeros(0))
