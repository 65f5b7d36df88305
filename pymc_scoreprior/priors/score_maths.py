"""The distribution of a tabulated solution, as functions of tensors.

As for the Lomax priors, every function uses the cumulative hazard. Parameters are not checked.
"""

import math
from dataclasses import dataclass

import numpy as np
import pytensor.tensor as pt
from pytensor.tensor import TensorVariable as Tensor

from pymc_scoreprior.priors import maths
from pymc_scoreprior.priors.tabulation import ScoreSolution


@dataclass(frozen=True)
class HalfLineDistribution:
    """The distribution whose density is `solution`."""

    solution: ScoreSolution

    def logp(self, x: Tensor) -> Tensor:
        is_outside = (x < 0) | (x >= self.solution.upper)
        decay = self.solution.decay_table(self._compute_coordinate(pt.switch(is_outside, 0, x)))
        return pt.switch(is_outside, -math.inf, np.log(self.solution.height) - decay)

    def logcdf(self, x: Tensor) -> Tensor:
        is_outside = x <= 0
        hazard = self.compute_hazard(pt.switch(is_outside, self.solution.unit, x))
        return pt.switch(is_outside, -math.inf, pt.log1mexp(-hazard))

    def logccdf(self, x: Tensor) -> Tensor:
        return -self.compute_hazard(pt.switch(x < 0, 0, x))

    def icdf(self, p: Tensor) -> Tensor:
        return self.transform_noise(-pt.log1p(-p))

    def truncated_icdf(self, p: Tensor, lower: Tensor, upper: Tensor) -> Tensor:
        log_survival = maths.interpolate_in_logs(p, self.logccdf(lower), self.logccdf(upper))
        return self.transform_noise(-log_survival)

    def compute_hazard(self, distance: Tensor) -> Tensor:
        """Return the cumulative hazard `-log P(x > distance)`, for a non-negative `distance`."""
        is_outside = distance >= self.solution.upper
        coordinate = self._compute_coordinate(pt.switch(is_outside, 0, distance))
        return pt.switch(is_outside, math.inf, self.solution.hazard_table(coordinate))

    def transform_noise(self, hazard: Tensor) -> Tensor:
        """Invert `compute_hazard`, which maps a standard exponential variable to this one."""
        is_infinite = pt.isinf(hazard)
        finite_coordinate = self.solution.coordinate_table(pt.switch(is_infinite, 0, hazard))
        coordinate = pt.switch(is_infinite, math.inf, finite_coordinate)
        if self.solution.bounded:
            return -self.solution.upper * pt.expm1(-coordinate)
        return self.solution.unit * pt.expm1(coordinate)

    def _compute_coordinate(self, distance: Tensor) -> Tensor:
        if self.solution.bounded:
            return -pt.log1p(-distance / self.solution.upper)
        return pt.log1p(distance / self.solution.unit)


@dataclass(frozen=True)
class MirroredDistribution:
    """`half` and its mirror image, each with half of the mass."""

    half: HalfLineDistribution

    @property
    def solution(self) -> ScoreSolution:
        return self.half.solution

    def logp(self, x: Tensor) -> Tensor:
        logp = self.half.logp(pt.abs(x)) - maths.LOG_2
        if not self.solution.bounded:
            return logp
        # Each bound is compared with `x` itself, so that the support can be read from the graph.
        upper = self.solution.upper
        return pt.switch((x <= -upper) | (x >= upper), -math.inf, logp)

    def logcdf(self, x: Tensor) -> Tensor:
        return maths.mirrored_logcdf(x, self.half.compute_hazard)

    def logccdf(self, x: Tensor) -> Tensor:
        return self.logcdf(-x)

    def icdf(self, p: Tensor) -> Tensor:
        return self.transform_noise(maths.laplace_icdf(p))

    def truncated_icdf(self, p: Tensor, lower: Tensor, upper: Tensor) -> Tensor:
        laplace = maths.compute_truncated_laplace(p, lower, upper, self.half.compute_hazard)
        return self.transform_noise(laplace)

    def transform_noise(self, laplace: Tensor) -> Tensor:
        """Return the value with the same CDF as the standard Laplace value `laplace`."""
        sign = maths.compute_sign(laplace)
        return sign * self.half.transform_noise(sign * laplace)
