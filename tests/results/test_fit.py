"""How the analysis functions read draws and models. The draws are made by hand."""

import warnings

import numpy as np
import pandas as pd
import pymc as pm
import pytest
from arviz_base import from_dict
from pymc.model.transform.optimization import freeze_model
from scipy import stats

import pymc_scoreprior as sp
from pymc_scoreprior.results.fit import write_fingerprint
from tests.support import quantiles

pytestmark = pytest.mark.filterwarnings("ignore:Estimated shape parameter")

COORDS = {"row": ["b", "c", "a"], "column": ["x", "y", "z"]}
DIMS = ["row", "column"]
MEANS = 10.0 * np.arange(9).reshape(3, 3)
RESIDUALS = np.linspace(-1, 1, 9).reshape(3, 3)


def build_grid_fit():
    with pm.Model(coords=COORDS) as model:
        mu = sp.SymmetricLomax("mu", dims=DIMS)
        sp.Holder("y", pm.Normal.dist(mu, 1), observed=MEANS + RESIDUALS, dims=DIMS)
    draws = MEANS + np.random.default_rng(0).normal(0, 0.01, (2, 100, 3, 3))
    groups = {"posterior": {"mu": draws}, "observed_data": {"y": MEANS + RESIDUALS}}
    return from_dict(groups, coords=COORDS, dims={"mu": DIMS, "y": DIMS}), model


def transpose_groups(idata):
    return idata.map_over_datasets(lambda group: group.transpose())


def sort_posterior_labels(idata):
    idata["posterior"] = idata["posterior"].to_dataset().sortby("row")
    return idata


@pytest.mark.parametrize("reorder", [transpose_groups, sort_posterior_labels])
def test_draws_are_read_by_dimension_name_and_label(reorder):
    idata, model = build_grid_fit()
    expected_notes = sp.summary(idata, model).notes
    idata = reorder(idata)
    weights = sp.outliers(idata, model)["weight"]
    np.testing.assert_allclose(weights, np.exp(-0.25 * RESIDUALS.ravel() ** 2), atol=0.002)
    np.testing.assert_allclose(
        sp.loo(idata, model).elpd_i, stats.norm.logpdf(RESIDUALS), atol=0.005
    )
    assert sp.summary(idata, model).notes == expected_notes


def test_frozen_model_gives_the_same_results():
    idata, model = build_grid_fit()
    frozen = freeze_model(model)
    pd.testing.assert_frame_equal(sp.outliers(idata, frozen), sp.outliers(idata, model))
    assert sp.loo(idata, frozen).elpd == pytest.approx(sp.loo(idata, model).elpd)


@pytest.mark.parametrize("draws", [slice(None), slice(None, None, 7), slice(20, None)], ids=str)
def test_another_formula_with_the_same_names_raises(draws):
    x, models = np.linspace(0, 2, 9), {}
    for power in (1, 2):
        with pm.Model() as models[power]:
            sp.Holder("y", pm.Normal.dist(pm.Normal("slope") * x**power), observed=x)
    idata = from_dict({"posterior": {"slope": 1 + quantiles(100).reshape(2, 50) / 9}})
    write_fingerprint(idata, models[1])
    idata = idata.isel(draw=draws)
    assert not sp.outliers(idata, models[1].copy())["outlier"].any()
    with pytest.raises(ValueError, match="Pass the model that the draws came from"):
        sp.outliers(idata, models[2])


def test_loo_scores_a_censored_value_by_its_probability():
    with pm.Model() as model:
        dist = pm.Censored.dist(pm.Normal.dist(pm.Normal("mu")), 0, None)
        sp.Holder("y", dist, observed=[0, 0, 0.5, 1.2])
    idata = from_dict({"posterior": {"mu": 1e-3 * quantiles(200).reshape(2, 100)}})
    expected = np.log([0.5, 0.5, *stats.norm.pdf([0.5, 1.2])])
    np.testing.assert_allclose(sp.loo(idata, model).elpd_i, expected, atol=1e-4)


def test_compare_notes_small_differences_only_for_log_scores():
    with pm.Model() as model:
        pm.Normal("y", pm.Normal("mu"), observed=quantiles(120))
    draws = np.random.default_rng(0).normal(0, 0.09, (2, 200))
    fits = {
        name: (from_dict({"posterior": {"mu": draws + shift}}), model)
        for name, shift in [("a", 0), ("b", 0.05)]
    }
    assert list(sp.compare(fits)["diag_diff"]) == ["", "|elpd_diff| < 4"]
    assert list(sp.compare(fits, gamma=0.5)["diag_diff"]) == ["", ""]


@pytest.mark.parametrize("analyse", [sp.outliers, sp.loo, sp.summary])
def test_zero_inflated_fit_gives_no_numpy_warning(analyse):
    with pm.Model() as model:
        dist = pm.ZeroInflatedPoisson.dist(pm.Beta("psi", 1, 1), sp.Lomax("mu"))
        sp.Holder("y", dist, observed=[0, 0, 0, 2, 3, 4, 3, 5, 1, 40])
    rng = np.random.default_rng(0)
    draws = {"psi": rng.uniform(0.6, 0.8, (2, 50)), "mu": rng.uniform(2.5, 3.5, (2, 50))}
    # As errors, PyTensor's rewriter would catch and log them.
    with warnings.catch_warnings(record=True, action="always", category=RuntimeWarning) as caught:
        analyse(from_dict({"posterior": draws}), model)
    assert [str(warning.message) for warning in caught] == []
