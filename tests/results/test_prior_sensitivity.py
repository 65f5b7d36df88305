"""`compute_prior_sensitivity` and the notes on the priors, against quadrature."""

import json

import numpy as np
import pymc as pm
import pymc.dims as pmd
import pytest
from scipy import special, stats

import pymc_scoreprior as sp
from pymc_scoreprior.graph.tensors import INTERPRET_WITH_REWRITES
from pymc_scoreprior.priors import dims as spd
from pymc_scoreprior.results import prior_sensitivity
from pymc_scoreprior.results.fit import Fit
from pymc_scoreprior.results.lomax_priors import find_lomax_priors
from pymc_scoreprior.results.priors import build_prior_notes
from pymc_scoreprior.results.refitting import Refit
from tests.results.exact_draws import (
    SCHOOLS,
    SIGNED_SIZES,
    SIZES,
    MetaAnalysis,
    build_idata,
    compute_grid_cdf,
    compute_log_prior_mass,
    draw_from_grid,
)
from tests.support import quantiles, sample

PROBABILITIES = {"5%": 0.05, "50%": 0.5, "95%": 0.95}
# HSAUR's `toothpaste` (Everitt and Pickles 2000): size, mean and sd under two treatments.
TOOTHPASTE_TRIALS = np.array(
    [
        [134, 5.96, 4.24, 113, 4.72, 4.72],
        [175, 4.74, 4.64, 151, 5.07, 5.38],
        [137, 2.04, 2.59, 140, 2.51, 3.22],
        [184, 2.70, 2.32, 179, 3.20, 2.46],
        [174, 6.09, 4.86, 169, 5.81, 5.14],
        [754, 4.72, 5.33, 736, 4.76, 5.29],
        [209, 10.10, 8.10, 209, 10.90, 7.90],
        [1151, 2.82, 3.05, 1122, 3.01, 3.32],
        [679, 3.88, 4.85, 673, 4.37, 5.37],
    ]
)
TRIAL_SIZES, TRIAL_MEANS, TRIAL_SDS = TOOTHPASTE_TRIALS.reshape(-1, 2, 3).T
TOOTHPASTE = MetaAnalysis(
    (TRIAL_MEANS[0] - TRIAL_MEANS[1]) / 10, np.sqrt((TRIAL_SDS**2 / TRIAL_SIZES).sum(axis=0)) / 10
)
SMALL_UNITS = MetaAnalysis(np.array([0.001, 0.002, 0.003]), np.full(3, 0.0005))


def get_notes(idata, model):
    return " ".join(build_prior_notes(Fit(idata, model)))


def assert_has_probabilities(row, compute_cdf):
    """Check the exact probability below each quantile of `row`, within 4 Monte Carlo errors."""
    for label, probability in PROBABILITIES.items():
        mcse = np.sqrt(probability * (1 - probability) / row["ess"])
        assert compute_cdf(row[label]) == pytest.approx(probability, abs=4 * mcse), row


def assert_matches_quadrature(table, problem):
    for _, row in table.xs("tau2", level="variable").iterrows():
        log_mass = problem.compute_log_mass(row["scale"])
        assert_has_probabilities(row, lambda x, m=log_mass: compute_grid_cdf(SIZES, m, x))
    mean = problem.compute_mean_posterior(SIZES)
    for _, row in table.xs("mu", level="variable").iterrows():
        mass = special.softmax(problem.compute_log_mass(row["scale"]))
        assert_has_probabilities(row, lambda x, mass=mass: mass @ mean.cdf(x))


def build_normal_mean(y, scale=1.0):
    """Return exact draws and a model for a mean with known sd 1, and its log-likelihood."""
    with pm.Model() as model:
        pm.Normal("y", sp.SymmetricLomax("mu", scale=scale), 1, observed=y)
    log_likelihood = -len(y) * (SIGNED_SIZES - y.mean()) ** 2 / 2
    log_mass = log_likelihood + compute_log_prior_mass(SIGNED_SIZES, scale)
    return build_idata(mu=draw_from_grid(SIGNED_SIZES, log_mass, np.random.default_rng(0))), model


def test_scales_beyond_the_draws_are_refitted():
    table = sp.compute_prior_sensitivity(SCHOOLS.draw_posterior(), SCHOOLS.build_model(), draws=400)
    methods = table.loc["tau2"].xs("tau2", level="variable")["method"]
    assert methods[10] == "reweighted"
    # Under a flat prior, the 90% quantile of the variance is 600.
    assert methods[1000] == "refit"
    assert_matches_quadrature(table, SCHOOLS)


@pytest.mark.slow
def test_refit_keeps_the_outlying_groups_and_rows():
    means = np.r_[1.5 * quantiles(11), 40]
    y = means[:, None] + quantiles(4)
    y[0, 0] = -999
    with pm.Model() as model:
        effects = pm.Normal("effect", 0, pm.math.sqrt(sp.Lomax("tau2", scale=0.01)), shape=12)
        sp.Holder("y", pm.Normal.dist(effects[np.arange(48) // 4], 1), observed=y.ravel())
    table = sp.compute_prior_sensitivity(sample(model, 100), model, var_names="tau2", draws=250)
    assert table["method"].iloc[-1] == "refit"
    inlier_means = np.r_[y[0, 1:].mean(), means[1:-1]]
    sd = np.sqrt(SIZES[:, None] + 1 / np.r_[3, np.full(10, 4)])
    log_likelihood = stats.norm.logpdf(inlier_means, 0, sd).sum(axis=1)
    for _, row in table.iterrows():
        log_mass = log_likelihood + compute_log_prior_mass(SIZES, row["scale"])
        assert_has_probabilities(row, lambda x, m=log_mass: compute_grid_cdf(SIZES, m, x))


@pytest.mark.parametrize(("problem", "lowest_scale"), [(TOOTHPASTE, 1e-3), (SMALL_UNITS, 1e-5)])
def test_scale_moves_down_to_that_of_the_data(problem, lowest_scale):
    table = sp.compute_prior_sensitivity(problem.draw_posterior(), problem.build_model(), draws=300)
    assert table["scale"].min() <= lowest_scale
    assert table["scale"].max() >= 10
    assert_matches_quadrature(table, problem)


@pytest.mark.parametrize(
    ("problem", "expected"),
    [
        (TOOTHPASTE, "is too large for these data. Unless it states what you know, try `scale=0.0"),
        (SMALL_UNITS, "is too large"),
        (SCHOOLS, "is too small"),
    ],
)
def test_note_reports_an_unsuitable_scale(problem, expected):
    notes = get_notes(problem.draw_posterior(), problem.build_model())
    assert expected in notes
    assert "does not drive" not in notes


@pytest.mark.parametrize("scale", [1e-4, 1, 1e4])
def test_precise_estimate_needs_no_refit_at_any_scale(scale):
    idata, model = build_normal_mean(5 + quantiles(100), scale)
    assert get_notes(idata, model) == "The priors' scale does not drive the result."
    table = sp.compute_prior_sensitivity(idata, model)
    assert set(table["method"]) == {"fit", "reweighted"}
    assert table["scale"].min() < 5 < table["scale"].max()
    assert table["shift"].abs().max() < 0.1


def test_note_reports_a_posterior_without_a_mean():
    x = np.linspace(-1, 1, 12)
    with pm.Model() as model:
        pm.Bernoulli("y", logit_p=sp.SymmetricLomax("slope") * x, observed=x > 0)
    log_likelihood = special.log_expit(np.outer(SIGNED_SIZES, abs(x))).sum(axis=1)
    log_mass = log_likelihood + compute_log_prior_mass(SIGNED_SIZES)
    slope = draw_from_grid(SIGNED_SIZES, log_mass, np.random.default_rng(0))
    notes = get_notes(build_idata(slope=slope), model)
    assert "The data do not overrule the prior of slope" in notes
    assert "keeps the prior's tail for slope" in notes


def test_note_does_not_reassure_without_overlap():
    """Each of 400 precise effects barely moves, but their joint weights degenerate."""
    with pm.Model() as model:
        pm.Normal("y", sp.SymmetricLomax("effect", shape=400), 0.1, observed=np.ones(400))
    effects = np.random.default_rng(0).normal(0.99, 0.1, (1000, 400))
    assert "The scale may matter for effect" in get_notes(build_idata(effect=effects), model)


def test_refit_that_does_not_converge_gives_nan_and_a_warning(monkeypatch):
    def run_refit(model, step, starts, draw_count, rng, var_names):
        draws = {name: rng.uniform(1, 50, len(starts) * draw_count) for name in var_names}
        return Refit(draws, max_rhat=1.5, divergent_fraction=0)

    monkeypatch.setattr(prior_sensitivity, "run_refit", run_refit)
    monkeypatch.setattr(prior_sensitivity, "build_step", lambda model: None)
    with pytest.warns(UserWarning, match="100 times the scale of `tau2` did not converge"):
        table = sp.compute_prior_sensitivity(SCHOOLS.draw_posterior(), SCHOOLS.build_model())
    assert table.loc[("tau2", 100, "mu"), "method"] == "failed"
    assert table.query("factor == 100")[[*PROBABILITIES, "shift"]].isna().all(axis=None)


def test_refits_start_in_both_the_fitted_and_the_flat_posterior(monkeypatch):
    flat_start_counts = []

    def run_refit(model, step, starts, draw_count, rng, var_names):
        flat_start_counts.append(sum(start["mu"] > 500 for start in starts))
        draws = {name: rng.uniform(600, 700, len(starts) * draw_count) for name in var_names}
        return Refit(draws, max_rhat=1, divergent_fraction=0)

    monkeypatch.setattr(prior_sensitivity, "run_refit", run_refit)
    monkeypatch.setattr(prior_sensitivity, "build_step", lambda model: None)
    sp.compute_prior_sensitivity(SCHOOLS.draw_posterior(), SCHOOLS.build_model())
    assert flat_start_counts == [0, 2, 2]


def test_refit_with_another_score_raises():
    with pm.Model() as model:
        sp.Holder("y", pm.Normal.dist(0, sp.Lomax("sigma")), observed=quantiles(5), gamma=0.5)
    idata = build_idata(sigma=stats.lomax(1).rvs(4000, random_state=0))
    entry = {"gamma": 0.2, "kappa": 1, "weight": 1}
    idata["posterior"].attrs["scoreprior"] = json.dumps({"likelihoods": {"y": entry}})
    with pytest.raises(ValueError, match="the score that was sampled"):
        sp.compute_prior_sensitivity(idata, model)


def test_weights_match_pymc_for_each_form_of_prior():
    def build_model(factor):
        with pm.Model(coords={"a": range(2), "b": range(3)}) as model:
            pm.Truncated("truncated", sp.SymmetricLomax.dist(1, 2 * factor, 3), lower=-1)
            sd_dist = sp.Lomax.dist(factor * np.array([1, 2, 3]))
            pm.LKJCholeskyCov("cholesky", n=3, eta=1, sd_dist=sd_dist, compute_corr=False)
            scale = pmd.as_xtensor(factor * np.array([1.0, 5.0]), dims=("a",))
            spd.Lomax("named", scale, dims=("a", "b"))
        return pm.model.transform.conditioning.remove_value_transforms(model)

    rng = np.random.default_rng(0)
    shapes = {"truncated": (), "cholesky": (6,), "named": (2, 3)}
    points = [{name: rng.uniform(0.1, 9, shape) for name, shape in shapes.items()} for _ in "ab"]
    models = [build_model(factor) for factor in (1, 10)]
    priors = find_lomax_priors(models[0])
    assert {prior.name for prior in priors} == set(shapes)
    for prior in priors:
        logps = [
            model.compile_logp(model[prior.name], mode=INTERPRET_WITH_REWRITES) for model in models
        ]
        expected = [logps[1](point) - logps[0](point) for point in points]
        distances = [prior.compute_distances(point[prior.name]) for point in points]
        actual = [prior.compute_log_ratios(each, 10).sum() for each in distances]
        assert np.diff(actual) == pytest.approx(np.diff(expected))


def test_unsupported_prior_is_named():
    with pm.Model() as model:
        location = pm.Normal("location")
        sp.SymmetricLomax("shifted", location)
        sp.SymmetricLomax("scaled", scale=pm.math.exp(location))
    draws = stats.norm.rvs(size=400, random_state=0)
    idata = build_idata(location=draws, shifted=draws, scaled=draws)
    assert get_notes(idata, model).startswith("The prior's scale was not checked for shifted. ")
    with pytest.warns(UserWarning, match=r"omits the priors of \['shifted'\]"):
        assert sp.compute_prior_sensitivity(idata, model).empty


def test_var_names_selects_deterministics_and_is_validated():
    idata, model = TOOTHPASTE.draw_posterior(), TOOTHPASTE.build_model()
    table = sp.compute_prior_sensitivity(idata, model, var_names="tau")
    assert set(table.index.get_level_values("variable")) == {"tau"}
    with pytest.raises(ValueError, match=r"must name some of \['tau2', 'mu', 'tau'\]"):
        sp.compute_prior_sensitivity(idata, model, var_names=["y"])
