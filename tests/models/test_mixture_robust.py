"""Which rows a robust mixture sets aside, and the power integral of its multivariate form."""

import numpy as np
import pymc as pm
import pytest
from pymc_scoreprior.models.mixture import build_model, compute_membership, sample
from scipy import stats

import pymc_scoreprior as sp
from case_studies.galaxy.data import ERRORS, load_contaminated_velocities
from pymc_scoreprior.graph.tensors import INTERPRET_WITH_REWRITES
from tests.support import get_excluded_rows

SHORT = {"draws": 100, "tune": 100, "chains": 2, "compute_convergence_checks": False}
PAIR = [(0, 1, 95), (6, 1, 95)]


def simulate_clusters(clusters):
    """Return evenly spaced quantiles of each cluster, which is a mean, an sd and a row count."""
    parts = [mean + sd * stats.norm.ppf((np.arange(n) + 0.5) / n) for mean, sd, n in clusters]
    return np.concatenate(parts)


@pytest.mark.parametrize(
    ("clusters", "outliers", "component_count"),
    [
        (PAIR, [], 2),
        ([*PAIR, (20, 1, 10)], [], 3),
        ([*PAIR, (14, 1, 10)], np.linspace(30, 130, 12), 3),
        (PAIR, simulate_clusters([(30, 1, 20)]), 2),
        (PAIR, [-999] * 10, 3),
        (PAIR, [1e3, 1e6, -1e9], 2),
        ([(0, 1, 120)], simulate_clusters([(10, 1, 80)]), 1),
        ([(0, 1, 180), (40, 10, 20)], [], 2),
        ([(0, 0.1, 120), (0, 5, 80)], [], 2),
        ([(0, 1, 50), (50, 1, 50), (100, 1, 50)], [], 1),
    ],
    ids=[
        "clean",
        "cluster of 5%",
        "cluster of 5% and scattered outliers",
        "cluster without a component",
        "sentinels beside a spare component",
        "gross outliers",
        "40% outliers",
        "wide cluster",
        "equal means",
        "no majority",
    ],
)
def test_exactly_the_outliers_are_set_aside(clusters, outliers, component_count):
    values = np.r_[outliers, simulate_clusters(clusters)]
    result = sample(build_model(values, component_count, robust=True), random_seed=0, **SHORT)
    assert get_excluded_rows(result) == list(range(len(outliers)))
    np.testing.assert_allclose(
        result["posterior"]["size"].sum("component"), len(values) - len(outliers)
    )


@pytest.mark.parametrize("seed", range(4))
def test_the_galaxies_keep_their_cluster_of_three(seed):
    model = build_model(load_contaminated_velocities(), 3, robust=True, centre=0, scale=1)
    result = sample(model, random_seed=seed, **SHORT)
    assert get_excluded_rows(result) == list(ERRORS)
    assert result["posterior"]["mu"].isel(component=2).median() == pytest.approx(33, abs=0.5)


@pytest.mark.slow
def test_a_multivariate_fit_is_that_of_the_inliers():
    rng = np.random.default_rng(0)
    clusters = rng.normal([[-3, 0], [3, 6]], [[1, 1], [2, 0.5]], (40, 2, 2))
    model = build_model(np.r_[[[30, -9], [3, -6]], *clusters], 2, robust=True)
    result = sample(model, random_seed=0, **SHORT | {"draws": 300})
    median = result["posterior"].to_dataset().median(["chain", "draw"])
    np.testing.assert_allclose(median["mu"], clusters.mean(axis=0), atol=0.1)
    np.testing.assert_allclose(median["sigma"], clusters.std(axis=0), rtol=0.07)
    assert list(sp.outliers(result, model).query("outlier").index) == [0, 1]
    np.testing.assert_allclose(compute_membership(result, model).sum(axis=1), [0, 0] + [1] * 80)
    notes = " ".join(sp.summary(result, model, var_names="mu").notes)
    assert "one mode" in notes
    assert "sets aside 2 of its 82 rows" in notes


@pytest.mark.parametrize("distance", [0, 1.5, 4])
@pytest.mark.parametrize("is_stacked", [False, True])
def test_power_integral_matches_a_grid(distance, is_stacked):
    weight, mean = np.array([0.3, 0.7]), np.array([[0, 0], [distance, 0.5]])
    covariance = np.array([[[1, 0.8], [0.8, 1]], [[2, -0.3], [-0.3, 0.2]]])
    grid = np.moveaxis(np.mgrid[-8:12:0.05, -8:8:0.05], 0, -1)
    terms = [
        stats.multivariate_normal.pdf(grid, *pair) for pair in zip(mean, covariance, strict=True)
    ]
    expected = (np.tensordot(weight, terms, 1) ** 1.5).sum() * 0.05**2
    listed = [pm.MvNormal.dist(*pair) for pair in zip(mean, covariance, strict=True)]
    dist = pm.Mixture.dist(weight, pm.MvNormal.dist(mean, covariance) if is_stacked else listed)
    actual = sp.power_integral(dist, 0.5).eval(mode=INTERPRET_WITH_REWRITES)
    assert actual == pytest.approx(expected, rel=2e-3)
