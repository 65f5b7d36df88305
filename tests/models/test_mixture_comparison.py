"""`compare_components` against enumeration and Monte Carlo integration, and its errors."""

import numpy as np
import pandas as pd
import pytest
from pymc_scoreprior.models.mixture import compare_components
from scipy import special, stats

from case_studies.galaxy.data import load_velocities
from tests.models.mixture_enumeration import enumerate_log_marginal

VALUES = [-1.2, 0.0, 0.3, 4.1, 4.9]


@pytest.mark.parametrize(
    ("values", "centre", "scale", "step"),
    [
        (VALUES, 2.0, 0.3, 0.0),
        ([1.0, 1.0, 1.0, 2.0, 7.0], 0.0, 1.0, 1.0),
        ([-1.2, 0.0, 0.3, 0.9, 1e6], 0.0, 1.0, 0.0),
        (list(1000 * np.array(VALUES) + 20_000), 0.0, 1.0, 0.0),
    ],
    ids=["plain", "tied", "gross outlier", "far from the prior"],
)
def test_marginal_likelihood_matches_enumeration(values, centre, scale, step):
    table = compare_components(values, [1, 2, 3], centre=centre, scale=scale, random_seed=0)
    expected = [enumerate_log_marginal(values, count, centre, scale, step) for count in (1, 2, 3)]
    assert (table["mcse"] < 0.2).all()
    np.testing.assert_array_less(
        abs(table["log_marginal_likelihood"] - expected), 5 * table["mcse"]
    )
    np.testing.assert_allclose(table["probability"], special.softmax(expected), atol=0.1)


def test_mcse_is_the_spread_of_repeated_calls():
    values, rng = load_velocities()[::4], np.random.default_rng(0)
    tables = pd.concat(
        [compare_components(values, [3], draws=100, random_seed=rng) for _ in range(25)]
    )
    # The standard deviation of 25 repeats is itself uncertain by 14%.
    assert tables["mcse"].mean() == pytest.approx(tables["log_marginal_likelihood"].std(), rel=0.4)


def test_galaxies_match_a_particle_filter():
    # From a particle filter over partitions (Fearnhead, 2004), with errors of at most 0.01.
    expected = [-239.655, -232.267, -233.36]
    table = compare_components(
        load_velocities(), [2, 3, 4], centre=0, scale=1, draws=400, random_seed=0
    )
    assert (table["mcse"] < 0.3).all()
    np.testing.assert_array_less(
        abs(table["log_marginal_likelihood"] - expected), 4 * table["mcse"]
    )


def test_multivariate_marginal_likelihood_matches_an_average_over_the_prior():
    rows = np.array([[0, 0.3, 1], [1, 0.8, 0.4], [-1, -0.9, 0.2], [0.5, 0.2, -1], [2, 1.1, 0.1]])
    rng, draw_count = np.random.default_rng(0), 1_000_000
    # Uniform correlations, by rejection of the matrices that are not positive definite.
    correlation = np.tile(np.eye(3), (draw_count, 1, 1))
    for i, j in [(0, 1), (0, 2), (1, 2)]:
        correlation[:, i, j] = correlation[:, j, i] = rng.uniform(-1, 1, draw_count)
    correlation = correlation[np.linalg.det(correlation) > 0]
    sd = np.sqrt(rng.pareto(1, (len(correlation), 3)))
    covariance = sd[:, None] * correlation * sd[..., None]
    # The mean is drawn from its likelihood, and weighted by its prior.
    factor, deviations = np.linalg.cholesky(covariance), rows - rows.mean(axis=0)
    mean = rows.mean(axis=0) + np.matvec(factor, rng.normal(size=sd.shape)) / np.sqrt(len(rows))
    log_terms = (
        -(np.linalg.inv(covariance) * (deviations.T @ deviations)).sum(axis=(1, 2)) / 2
        - (len(rows) - 1) / 2 * np.linalg.slogdet(2 * np.pi * covariance).logabsdet
        + (stats.lomax.logpdf(abs(mean), 1) - np.log(2) - np.log(len(rows)) / 2).sum(axis=1)
    )
    terms = np.exp(log_terms)
    row = compare_components(rows, [1], centre=0, scale=1, draws=3000, random_seed=0).loc[1]
    error = np.hypot(row["mcse"], stats.sem(terms) / terms.mean())
    assert abs(row["log_marginal_likelihood"] - np.log(terms.mean())) < 4 * error < 0.2


def test_a_change_of_unit_adds_only_the_jacobian():
    first, second = (
        compare_components(unit * np.array(VALUES), [1, 2], draws=100, random_seed=0)
        for unit in (1, 2**20)
    )
    np.testing.assert_allclose(second["probability"], first["probability"])
    difference = first["log_marginal_likelihood"] - second["log_marginal_likelihood"]
    np.testing.assert_allclose(difference, len(VALUES) * np.log(2**20))


def test_a_robust_comparison_counts_no_component_for_sentinels():
    cluster = stats.norm.ppf((np.arange(40) + 0.5) / 40)
    values = pd.Series(np.r_[cluster, cluster + 8, [-999] * 4], index=range(100, 184))
    table = compare_components(values, [1, 2, 3], robust=True, draws=200, random_seed=0)
    assert table["probability"].idxmax() == 2
    assert table.attrs["outliers"] == [180, 181, 182, 183]


@pytest.mark.parametrize("components", [3, [], [2, 2], [0, 1], [1.5]])
def test_bad_components_raise(components):
    with pytest.raises(ValueError, match="`components` must"):
        compare_components(VALUES, components)
