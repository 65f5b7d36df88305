"""The penalties for degenerate fits. Each has a test that fails without it."""

import numpy as np
import pymc as pm
import pytensor.tensor as pt
import pytest
from pymc.logprob.utils import ParameterValueError
from scipy import stats

import pymc_scoreprior as sp
from pymc_scoreprior.likelihood.penalties import cap_log_pooling_weights
from pymc_scoreprior.likelihood.pseudo_likelihood import (
    PseudoLikelihood,
    build_log_densities,
    build_pseudo_logp,
    describe_resolution,
)
from pymc_scoreprior.scores.terms import Terms, build_observed_mask
from tests.integrals.evaluation import compile_interpreted, evaluate_graph
from tests.support import quantiles

SCORE = sp.GammaScore(0.5)
CLEAN = quantiles(41)
ROUNDED = 1.5 * np.round(quantiles(80) / 1.5)


def build_likelihood(dist, y, score=SCORE):
    data = pt.as_tensor(np.asarray(y, dtype=float))
    resolution = describe_resolution(dist, data)
    densities = build_log_densities(dist, data, score.gamma, resolution)
    return PseudoLikelihood(score, resolution, build_observed_mask(dist, data), *densities)


def evaluate_quantity(name, dist, y, score=SCORE):
    return evaluate_graph(getattr(build_likelihood(dist, y, score), name), allow_random=True)


def compile_in_scale(name, create_dist, y):
    """Return a function from a sequence of scales to the values of the quantity ``name``."""
    scale = pt.dscalar()
    function = compile_interpreted([scale], getattr(build_likelihood(create_dist(scale), y), name))
    return lambda scales: np.array([function(each) for each in scales])


def create_normal(scale):
    return pm.Normal.dist(0, scale)


def compute_documented_logp(y, mu, sigma):
    """Return the formulas of docs/method.md for a Normal and the gamma-score at gamma 0.5."""

    def apply_hinge(x, width=0.1):
        return np.hypot(np.maximum(x, 0), width) - width

    n, sigma = len(y), np.broadcast_to(sigma, y.shape)
    integrals = (2 * np.pi * sigma**2) ** -0.25 / np.sqrt(1.5)
    z_i = np.sqrt(stats.norm.pdf(y, mu, sigma)) / integrals
    log_a = np.log(integrals) / 1.5
    excess = apply_hinge(log_a - log_a.mean() - np.log(1.3))
    if excess.any():
        v = np.expm1(excess) ** 2 / np.sum(np.expm1(excess) ** 2)
        ramp = np.clip(((v @ z_i - 1.5 * v @ v) / z_i.mean() - 0.6) / 0.25, 0, 1)
        log_a -= 1.5 * (1 - 3 * ramp**2 + 2 * ramp**3) * excess
    log_i, z = 1.5 * np.log(np.exp(log_a).mean()), np.average(z_i, weights=np.exp(log_a))

    ties = (y[:, None] == y).sum(axis=1)
    is_untied = (y != y[ties.argmax()]) | (ties.max() == 1)
    sample = np.sqrt(1.5) * z_i.mean() ** 2 / np.mean(z_i**2)
    cluster = 0.7 / 8 * np.sum(z_i**2) ** 2 / np.sum(ties * z_i**4)
    fraction = min(z, max(sample, cluster), z_i[is_untied].mean() / z_i.mean() / min(z, 1))
    strength = np.sqrt(1 + 3 * (max(np.log(0.7 / fraction), 0) / np.log(0.7 / 0.45)) ** 2) - 1
    span = (n - 1 + ties.max()) // 2
    shortest_half = np.min(np.sort(y)[span:] - np.sort(y)[:-span])
    reward = np.logaddexp(0, log_i + np.log(5 * shortest_half) / 2) + 1.5 * apply_hinge(np.log(z))
    penalty = strength * reward
    if ties.max() > 1:
        penalty += 3 * apply_hinge(log_i + np.log(np.diff(np.unique(y)).min()) / 2, 0.05)
    return n / 0.75 * (1.5 * np.log(z) + log_i - penalty)


def create_narrow_group(size, scale):
    """Return 60 correctly scaled values, of which the first ``size`` are narrow, and the scales."""
    scales = np.where(np.arange(60) < size, scale, 1.0)
    return scales * np.r_[quantiles(size), quantiles(60 - size) + 0.01], scales


@pytest.mark.parametrize(
    ("y", "mu", "sigma"),
    [
        (CLEAN, 0, 0.3),
        (CLEAN, 0, 1e-3),
        (CLEAN, 50, 10),
        (ROUNDED, 0, 0.3),
        (np.r_[np.zeros(30), CLEAN[:20] / 2], 0, 0.2),
        *((y, 0, scales) for y, scales in (create_narrow_group(n, 1e-3) for n in (2, 6, 15))),
    ],
)
def test_logp_matches_the_documented_formulas(y, mu, sigma):
    actual = evaluate_quantity("penalised_logp", pm.Normal.dist(mu, sigma), y)
    assert actual == pytest.approx(compute_documented_logp(y, mu, sigma), rel=1e-9)


@pytest.mark.parametrize(
    ("dist", "y"),
    [
        (create_normal(1), CLEAN),
        (create_normal(1), np.r_[CLEAN, 100 + np.arange(15)]),
        (create_normal(1.1), np.r_[ROUNDED, 150 + 3 * np.arange(20)]),
        (create_normal(create_narrow_group(15, 1e-3)[1]), create_narrow_group(15, 1e-3)[0]),
        (pm.Censored.dist(create_normal(1), 0.7, None), np.maximum(quantiles(100), 0.7)),
        (pm.Poisson.dist(4), stats.poisson.ppf(np.arange(0.5, 40) / 40, 4)),
    ],
    ids=["clean", "outliers", "ties and outliers", "narrow group", "ties on an atom", "counts"],
)
def test_regular_fit_is_not_penalised(dist, y):
    likelihood = build_likelihood(dist, y)
    difference = evaluate_graph(
        likelihood.penalised_logp - likelihood.unpenalised_logp, allow_random=True
    )
    assert difference == pytest.approx(0, abs=1e-9)


@pytest.mark.parametrize(
    "y",
    [CLEAN, np.r_[np.zeros(60), 5 + 1e-12, 5, quantiles(38)]],
    ids=["one value", "a tied majority"],
)
def test_shrinking_onto_one_value_lowers_the_logp(y):
    scales = [1e-3, 1e-5, 1e-7]
    assert (np.diff(compile_in_scale("unpenalised_logp", create_normal, y)(scales)) > 0).all()
    assert (np.diff(compile_in_scale("penalised_logp", create_normal, y)(scales)) < 0).all()


def test_fit_to_a_minority_is_penalised():
    y = np.r_[quantiles(40), 100 + np.arange(60)]
    assert evaluate_quantity("degeneracy_penalty", create_normal(1), y) > 0


def test_fit_to_60_percent_of_counts_is_penalised():
    y = np.r_[np.zeros(24), 50 + np.arange(16)]
    assert evaluate_quantity("degeneracy_penalty", pm.Poisson.dist(0.01), y) > 0


def test_point_mass_on_one_count_is_penalised_although_z_is_high():
    components = [pm.DiracDelta.dist(7), pm.DiscreteUniform.dist(0, 10**6)]
    dist, y = pm.Mixture.dist([0.05, 0.95], components), np.r_[7, 1000 * np.arange(1, 20)]
    assert evaluate_quantity("log_z", dist, y) > -0.1
    assert evaluate_quantity("degeneracy_penalty", dist, y) > 0


@pytest.mark.parametrize(
    ("cluster", "is_exempt"),
    [(quantiles(20), True), (quantiles(4), False), (np.repeat(quantiles(4), 5), False)],
    ids=["20 distinct values", "4 values", "4 values 5 times"],
)
def test_narrow_component_is_exempt_if_it_has_many_distinct_values(cluster, is_exempt):
    y = np.r_[1e-4 * cluster, quantiles(4 * len(cluster))]
    dist = pm.NormalMixture.dist([0.2, 0.8], [0, 0], [1e-4, 1])
    fraction = np.exp(evaluate_quantity("log_effective_fraction", dist, y))
    assert (fraction > 0.7) == is_exempt


def test_density_narrower_than_the_resolution_is_penalised():
    # Eleven equally frequent values, so that no estimate of the effective fraction is low.
    def create_comb(scale):
        return pm.NormalMixture.dist(np.full(11, 1 / 11), np.arange(11.0), scale)

    logp = compile_in_scale("penalised_logp", create_comb, np.repeat(np.arange(11), 4))
    assert (np.diff(logp([1e-2, 1e-4, 1e-6])) < 0).all()


def test_penalty_fades_at_scales_far_wider_than_the_data():
    penalty = compile_in_scale("degeneracy_penalty", lambda s: pm.Normal.dist(5 * s, s), CLEAN)
    wide, wider = penalty([1e4, 1e8])
    assert 0 < wider < wide / 50


@pytest.mark.parametrize("size", [1, 2])
def test_small_group_gains_nothing_from_a_tiny_scale(size):
    y, _ = create_narrow_group(size, 1e-9)
    logp = compile_in_scale(
        "penalised_logp", lambda s: create_normal(s ** (np.arange(60) < size)), y
    )
    assert (np.diff(logp([1e-2, 1e-4, 1e-6])) < 0).all()


def test_cap_is_finite_at_an_extreme_scale():
    scales = np.r_[1e-300, np.ones(40)]
    assert np.isfinite(evaluate_quantity("penalised_logp", create_normal(scales), CLEAN))


def test_cap_is_finite_at_an_extreme_normalised_power():
    log_q, log_integral = pt.as_tensor([2000.0, 0, 0]), pt.as_tensor([5.0, 0, 0])
    terms = Terms.from_arrays(pt.ones(3, dtype=bool), log_q, log_integral, 0.5)
    assert np.isfinite(evaluate_graph(cap_log_pooling_weights(terms, log_integral))).all()


@pytest.mark.parametrize("kappa", [1.5, 20])
def test_logp_is_finite_and_decreasing_where_the_score_is_positive(kappa):
    mu, score = pt.dscalar(), sp.BregmanHolderScore(0.5, kappa)
    likelihood = build_likelihood(pm.Normal.dist(mu, 1), CLEAN, score)
    function = compile_interpreted([mu], [likelihood.penalised_logp, likelihood.unpenalised_logp])
    penalised_logp, unpenalised_logp = np.transpose([function(each) for each in (3, 10, 100)])
    assert (unpenalised_logp == -np.inf).all()
    assert np.isfinite(penalised_logp).all()
    assert (np.diff(penalised_logp) < 0).all()


@pytest.mark.parametrize("dist", [pm.Gamma.dist(0.2, 1), pm.Uniform.dist(50, 60)])
def test_divergent_integral_or_empty_support_gives_minus_infinity(dist):
    assert evaluate_quantity("penalised_logp", dist, np.exp(CLEAN)) == -np.inf


def test_inlier_fraction_counts_an_outlier_that_z_hides():
    y = np.r_[quantiles(9) / 10, 20]
    assert evaluate_quantity("log_z", create_normal(1), y) > 0
    assert evaluate_quantity("inlier_fraction", create_normal(1), y) == pytest.approx(0.9)


def test_data_that_become_constant_fail_a_parameter_check():
    data = pt.dvector()
    logp = build_pseudo_logp(create_normal(1), data, SCORE, pt.ones(()))
    with pytest.raises(ParameterValueError, match="not all equal"):
        compile_interpreted([data], logp)([2, np.nan, 2])
