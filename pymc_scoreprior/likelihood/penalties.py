"""Penalties for degenerate fits, in which a scale shrinks onto a few observations.

The score is unbounded there. Each penalty is exactly zero on a regular fit. ``docs/method.md``
gives the formulas and the benchmark.
"""

import math
from dataclasses import dataclass

import pytensor.tensor as pt
from pymc.pytensorf import floatX
from pytensor.tensor import TensorVariable as Tensor

from pymc_scoreprior.likelihood.resolution import DataResolution
from pymc_scoreprior.scores.terms import PooledTerms, Terms


@dataclass(frozen=True)
class PenaltySettings:
    """The constants that shape the pseudo-likelihood away from a regular fit.

    A quoted name is the row of ``benchmarks/collapse.py`` that checks an empirical value.
    """

    onset_fraction: float = 0.7
    """The penalty is zero above this effective fraction, which allows 30% of gross outliers."""
    reversal_fraction: float = 0.45
    """Here the penalty cancels the gain from a smaller scale. A majority stays above it."""
    min_cluster_size: float = 8.0
    """A narrow mode with this many distinct values is exempt ("mixture with a spare component")."""
    fade_width_ratio: float = 5.0
    """The penalty fades once ``I**(-1/gamma)`` exceeds this many shortest-half lengths.

    For Normal data at gamma 0.5, that is at 1.8 times the standard deviation.
    """
    resolution_slope: float = 3.0
    """The slope in ``log I`` below the resolution. It must exceed 1 ("rounded, 55% tied")."""
    hinge_width: float = 0.1
    """Each hinge is smoothed over a 10% change of its argument, for continuous gradients."""
    max_pooling_weight_ratio: float = 1.3
    """The cap, relative to the geometric mean. At gamma 0.5, it is a scale 2.2 times smaller."""
    overfit_allowance: float = 1.5
    """The ``z_i`` of one exactly fitted point. It bounds a Normal's, up to gamma 1.25."""
    min_evidence: float = 0.6
    """The cap applies fully up to here. ``m`` typical rows give ``1 - 1.5 / m``, so ``m < 4``."""
    full_evidence: float = 0.85
    """The cap is lifted from here, which is a group of 10 rows ("8 groups of 3")."""
    cap_slope: float = 1.5
    """The multiple of the excess that is removed, since the excess also raises the mean.

    A weight then cannot grow as the scale of up to ``1 - 1 / 1.5``, a third, of the rows shrinks.
    """
    min_minus_phi: float = 0.1
    """``log(-phi)`` is linearised before ``-phi`` falls to this, since it is singular at 0."""
    min_inlier_power: float = 0.02
    """The smallest ``z_i`` of an inlier. For a Normal at gamma 0.5, it is at 4.1 sd."""


PENALTY_SETTINGS = PenaltySettings()

# The fourth power of `exp(50)` is still finite.
_MAX_EXPONENT = 50
# Added to a sum that can be 0, before a division or a logarithm.
_EPSILON = 1e-12


def _apply_hinge(x: Tensor, width_factor: float = 1.0) -> Tensor:
    """Return a smooth ``max(x, 0)``, which is exactly 0 for ``x <= 0``."""
    width = floatX(PENALTY_SETTINGS.hinge_width * width_factor)
    return pt.sqrt(pt.maximum(x, 0) ** 2 + width**2) - width


def cap_log_pooling_weights(terms: Terms, log_weights: Tensor) -> Tensor:
    """Return ``log_weights``, capped unless enough observations support their narrow scale.

    A pooling weight ``I_i**rho`` grows without bound as that observation's scale shrinks. The
    evidence is the mean ``z_i`` of the observations above the cap, less what one overfitted
    observation would add, relative to the mean of all ``z_i``.
    """
    settings, powers = PENALTY_SETTINGS, terms.normalised_powers
    log_ratio = log_weights - terms.average_values(log_weights)
    log_excess = _apply_hinge(log_ratio - math.log(settings.max_pooling_weight_ratio))
    excess = pt.switch(terms.observed_mask, pt.expm1(pt.minimum(log_excess, _MAX_EXPONENT)) ** 2, 0)
    z = powers.terms * pt.exp(pt.minimum(powers.shift, _MAX_EXPONENT))

    total = excess.sum() + _EPSILON
    overfit = settings.overfit_allowance * (excess**2).sum() / total**2
    evidence = ((excess * z).sum() / total - overfit) / (terms.average_values(z) + _EPSILON)
    evidence_range = settings.full_evidence - settings.min_evidence
    ramp = pt.clip((evidence - settings.min_evidence) / evidence_range, 0, 1)
    smoothstep = ramp**2 * (3 - 2 * ramp)
    return log_weights - settings.cap_slope * (1 - smoothstep) * log_excess


def build_log_effective_fraction(
    terms: Terms, log_z: Tensor, gamma: float, resolution: DataResolution | None
) -> Tensor:
    """Return the log of the smallest estimate of the fraction of the data that carries the score.

    The estimates are ``z``, the effective sample size of the ``z_i``, and the part of their sum
    outside the largest tie. Discrete data have no ``resolution``, and use only the first two.
    """
    settings, powers, count = PENALTY_SETTINGS, terms.normalised_powers, terms.observation_count
    # The factor makes this equal to `z` for a Normal that is centred on tied values.
    sample_fraction = math.sqrt(1 + gamma) * powers.total**2 / (count * powers.squares)
    if resolution is None:
        return pt.minimum(log_z, pt.log(sample_fraction))
    distinct_count = powers.squares**2 / powers.fourths
    cluster_fraction = settings.onset_fraction * distinct_count / settings.min_cluster_size
    sample_fraction = pt.maximum(sample_fraction, cluster_fraction)
    untied_count = terms.sum_values(floatX(terms.untied_mask))
    untied_fraction = powers.weighted / powers.total * count / untied_count
    # Outliers are outside the largest tie too. They already lower `z`, and must not count twice.
    log_untied_fraction = pt.log(untied_fraction + _EPSILON) - pt.minimum(log_z, 0)
    return pt.minimum(log_z, pt.minimum(pt.log(sample_fraction), log_untied_fraction))


def build_degeneracy_penalty(
    log_fraction: Tensor, pooled: PooledTerms, gamma: float, resolution: DataResolution | None
) -> Tensor:
    """Return the penalty on ``log(-S)``, given the log effective fraction."""
    settings = PENALTY_SETTINGS
    deficit = pt.maximum(math.log(settings.onset_fraction) - log_fraction, 0)
    deficit /= math.log(settings.onset_fraction / settings.reversal_fraction)
    # It is 0 with zero slope at the onset, and 1 at the reversal.
    strength = pt.sqrt(1 + 3 * deficit**2) - 1
    if resolution is None:
        return strength * pt.softplus(pooled.log_integral)

    # The softplus fades out at wide scales, so that a distant chain can reach the data.
    log_width = resolution.log_shorth_length + resolution.dimension * math.log(
        settings.fade_width_ratio
    )
    gain = pt.softplus(pooled.log_integral + floatX(gamma) * log_width)
    # A mixture component of tiny weight can raise `z` without bound at a constant integral.
    gain += (1 + gamma) * _apply_hinge(pooled.log_z)
    # A density narrower than the resolution of rounded data describes only the rounding.
    log_excess = pooled.log_integral + floatX(gamma) * resolution.log_resolution
    return strength * gain + settings.resolution_slope * _apply_hinge(log_excess, gamma)
