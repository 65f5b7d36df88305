"""`loo`, `compare`, `outliers` and `summary` on a refined fit, and on stored results."""

from pathlib import Path

import arviz_base
import numpy as np
import pymc as pm
import pytest
import xarray as xr
from arviz_base import from_dict
from scipy import special, stats

import pymc_scoreprior as sp
from tests.support import location_scale, quantiles, sample

# The outliers overlap the inliers, so some rows are neither kept nor excluded.
Y = np.r_[quantiles(60), 4.5 + quantiles(12), 40]


@pytest.fixture(scope="module")
def refined():
    model = location_scale(np.r_[Y, np.nan])
    return sample(model, 2000), model


def test_loo_matches_exact_refits(refined):
    log_contamination = refined[0]["contamination"]["y"].values[0, :-1, None, None]
    assert np.isfinite(log_contamination).sum() > 10
    mu, sigma = np.meshgrid(np.linspace(-1, 1, 121), np.geomspace(0.5, 2.5, 121))
    log_q = stats.norm.logpdf(Y[:, None, None], mu, sigma)
    terms = np.where(log_contamination == np.inf, 0, np.logaddexp(log_q, log_contamination))
    logp = terms.sum(axis=0) + np.log(sigma) - 2 * np.log1p(sigma) - 2 * np.log1p(abs(mu))
    expected = [
        special.logsumexp(log_q[i], b=special.softmax(logp - terms[i])) for i in range(len(Y))
    ]
    result = sp.loo(*refined)
    assert result.n_data_points == len(Y)
    # The density of a far row rests on rare draws of a wide scale, so the nearer ones are compared.
    np.testing.assert_allclose(result.elpd_i[:60], expected[:60], atol=0.025)
    np.testing.assert_allclose(result.elpd_i[60:66], expected[60:66], rtol=0.02)


@pytest.mark.filterwarnings("ignore:Estimated shape parameter")
def test_compare_prefers_the_refined_fit_by_the_bounded_score(refined):
    with pm.Model() as ordinary:
        pm.Normal("y", sp.SymmetricLomax("mu"), sp.Lomax("sigma"), observed=Y)
    fits = {"ordinary": (sample(ordinary), ordinary), "refined": refined}
    assert sp.compare(fits, gamma=0.5).index[0] == "refined"
    assert sp.outliers(*fits["ordinary"])["outlier"].tolist() == [False] * 72 + [True]


def test_outliers_and_summary_agree(refined):
    table = sp.outliers(*refined)
    np.testing.assert_array_equal(table["observed"], np.r_[Y, np.nan])
    np.testing.assert_allclose(table["expected"], refined[0].posterior["mu"].median(), atol=0.02)
    np.testing.assert_allclose(table["residual"][:60], Y[:60], atol=0.15)
    np.testing.assert_allclose(table["weight"], 1 - table["p_outlier"])
    assert table["outlier"].tolist() == [False] * 60 + [True] * 13 + [False]
    assert table.attrs["share"] == pytest.approx(13 / 73, abs=0.015)
    assert "sets aside 13 of its 73 rows" in repr(sp.summary(*refined))


def test_a_stored_result_is_analysed_alike(refined, tmp_path):
    idata, model = refined
    idata.to_netcdf(tmp_path / "fit.nc")
    stored = xr.load_datatree(tmp_path / "fit.nc")
    assert sp.outliers(stored, model).equals(sp.outliers(idata, model))
    with pytest.raises(ValueError, match="no group 'contamination'"):
        sp.loo(stored.drop_nodes("contamination"), model)


def test_a_result_of_release_0_3_0_is_analysed():
    idata = xr.load_datatree(Path(__file__).parents[1] / "data" / "result_0.3.0.nc")
    model = location_scale(np.r_[quantiles(27), 20, 25, 30])
    assert list(sp.outliers(idata, model).query("outlier").index) == [27, 28, 29]
    assert "gamma 0.5 and weight 1.13, which was calibrated" in repr(sp.summary(idata, model))
    # The value that release 0.3.0 gave.
    assert sp.loo(idata, model, gamma=0.5).elpd == pytest.approx(-29.315085, abs=1e-4)


def test_flags_are_monotone_and_free_of_the_seed():
    with pm.Model() as model:
        sp.Holder("y", pm.Normal.dist(pm.Flat("mu"), 1), observed=[2.95, 2.99, 3.01, 3.05])
    idata = from_dict({"posterior": {"mu": np.zeros((2, 50))}})
    for seed in range(3):
        flags = sp.outliers(idata, model, random_seed=seed)["outlier"]
        assert flags.tolist() == [False, False, True, True]


def test_a_study_that_is_kept_still_stands_out():
    # Log odds ratios and variances from Viechtbauer (2021). metafor gives study 6 a studentised
    # residual of -3.6.
    effects = [0.937, 0.812, 1.458, 0.298, 0.211, -0.914, 0.618, 1.609, 1.329, 1.072]
    effects += [0.207, 0.517, 0.604, 0.811, 1.231, -0.219, 0.097, 1.150, 0.736, -0.048]
    variances = [0.136, 0.144, 0.052, 0.064, 0.054, 0.042, 0.018, 0.526, 0.066, 0.097]
    variances += [0.043, 0.055, 0.088, 0.434, 0.110, 0.199, 0.237, 0.115, 0.049, 0.096]
    with pm.Model() as model:
        sd = pm.math.sqrt(sp.Lomax("tau") ** 2 + np.array(variances))
        sp.Holder("y", pm.Normal.dist(pm.Flat("mu"), sd), observed=effects)
    probability = sp.outliers(sample(model), model)["probability"]
    assert probability[5] < 0.01
    assert probability.drop(5).min() > 0.05


def test_randomised_residuals_of_counts_are_normal():
    with pm.Model() as model:
        counts = np.random.default_rng(0).poisson(0.7, 500)
        pm.Poisson("y", pm.HalfFlat("rate"), observed=counts)
    posterior = xr.Dataset({"rate": (("chain", "draw"), np.full((1, 20), 0.7))})
    posterior = posterior.assign_coords(chain=[0], draw=range(20))
    table = sp.outliers(xr.DataTree.from_dict({"posterior": posterior}), model)
    assert stats.kstest(table["randomised_residual"], "norm").pvalue > 0.01
    assert stats.kstest(table["residual"], "norm").pvalue < 1e-6


def test_summary_of_a_model_whose_transform_has_an_underscore_in_its_name():
    with pm.Model() as model:
        pm.LKJCorr("factor", n=2, eta=2)
        pm.Normal("y", 0, sp.Lomax("sigma"), observed=[-1.0, 0.5, 1.0])
    rng = np.random.default_rng(0)
    angles = rng.uniform(-1, 1, (2, 100))
    factors = np.array([[angles**0, 0 * angles], [np.sin(angles), np.cos(angles)]])
    draws = {"factor": factors.transpose(2, 3, 0, 1), "sigma": rng.lognormal(0, 0.3, (2, 100))}
    assert "sigma" in sp.summary(arviz_base.from_dict({"posterior": draws}), model).table.index
