"""The two modes of the stars' robust regression, against quadrature."""

import arviz_stats as azs
import numpy as np
import pytest
from scipy import special, stats

import pymc_scoreprior as sp
from case_studies.robust_regression.figures import plot_lines
from case_studies.robust_regression.fits import fit_problem
from case_studies.robust_regression.problems import load_stars
from case_studies.robust_regression.tables import build_line_table
from pymc_scoreprior.inference import selection

GIANTS = [11, 20, 30, 34]
# The quadrature grid of the stars' regression, with axes sigma, level and slope.
GRID_STEP = 0.02
SIGMA = np.arange(0.2, 1.2, GRID_STEP)[:, None, None]
LEVEL = np.arange(4.4, 5.6, GRID_STEP)[:, None]
SLOPE = np.arange(-2.99, 5, GRID_STEP)


def compute_grid_mass(x, y):
    """Return the ordinary model's prior times likelihood, integrated over each cell of the grid."""
    squares = ((y - LEVEL[..., None] - SLOPE[:, None] * x) ** 2).sum(axis=-1)
    likelihood = np.exp(-squares / (2 * SIGMA**2)) * (2 * np.pi * SIGMA**2) ** (-len(y) / 2)
    # Each of the two SymmetricLomax densities is half of a Lomax density.
    prior = stats.lomax.pdf(LEVEL, 1) * stats.lomax.pdf(abs(SLOPE), 1) * stats.lomax.pdf(SIGMA, 1)
    return likelihood * prior / 4 * GRID_STEP**3


@pytest.fixture
def outlier_evidence(monkeypatch):
    """Record the outliers' term in the log evidence of each partition, by its outlier count."""
    recorded, compute_outlier_evidence = {}, selection._compute_outlier_evidence

    def record_outlier_evidence(likelihood, is_outlier, scores):
        recorded[is_outlier.sum()] = compute_outlier_evidence(likelihood, is_outlier, scores)
        return recorded[is_outlier.sum()]

    monkeypatch.setattr(selection, "_compute_outlier_evidence", record_outlier_evidence)
    return recorded


def assert_matches_grid(slope, is_in_mode, mass):
    """Check the mean and variance of the slope's draws in one mode, within 4 mcse."""
    weights = mass.sum(axis=(0, 1))
    mean = np.average(SLOPE, weights=weights)
    variance = np.average((SLOPE - mean) ** 2, weights=weights)
    for error in (slope - mean, (slope - mean) ** 2 - variance):
        masked_error = error.where(is_in_mode, 0)
        assert abs(masked_error.mean()) < 4 * azs.mcse(masked_error)


def select_main_partition(draws):
    """Return whether each draw has the same outliers as the mode with the most draws."""
    mode = draws["sample_stats"].get("mode", 0 * draws["sample_stats"]["diverging"])
    contamination = draws["contamination"]["y"].to_numpy()
    main_contamination = contamination[np.bincount(mode.to_numpy().ravel()).argmax()]
    return mode.isin(np.flatnonzero((contamination == main_contamination).all(axis=1)))


@pytest.mark.slow
def test_both_modes_are_visited_in_proportion(outlier_evidence):
    problem = load_stars()
    options = {"draws": 500, "tune": 500, "chains": 2, "cores": 1, "quiet": True}
    fits = fit_problem(problem, 0, nuts_sampler="pymc", compute_convergence_checks=False, **options)
    draws = fits["robust"].draws
    x, y = (problem.x - problem.x.median()).to_numpy(), problem.y.to_numpy()
    is_giant, is_main = problem.y.index.isin(GIANTS), select_main_partition(draws)

    # The main mode is the ordinary posterior without the giants, and the other one with them.
    inlier_mass, full_mass = compute_grid_mass(x[~is_giant], y[~is_giant]), compute_grid_mass(x, y)
    slope = draws["posterior"]["slope"].isel(predictor=0)
    assert_matches_grid(slope, is_main, inlier_mass)
    assert_matches_grid(slope, ~is_main, full_mass)

    # The outliers' term depends on the pilot's draws, so only the inliers' term is integrated.
    log_odds = np.log(inlier_mass.sum() / full_mass.sum())
    log_odds += outlier_evidence[len(GIANTS)] - outlier_evidence[0]
    error = is_main.mean() - special.expit(log_odds)
    assert abs(error) < 4 * azs.mcse(is_main.astype(float))

    outliers = sp.outliers(*fits["robust"])
    assert list(outliers.query("outlier").index) == GIANTS
    labels = plot_lines(problem, fits, outliers).axes[1].texts
    assert [label.xy[0] for label in labels] == GIANTS
    slopes = build_line_table(problem, fits)["slope"]
    assert slopes["ordinary"] < 0
    assert slopes["Student-t"] < 0
    assert slopes["robust"] > 0
