"""`outliers`, `summary` and their plots."""

import numpy as np
import pandas as pd
import pymc as pm
import pytest
from arviz_base import from_dict
from pymc.exceptions import ImputationWarning
from scipy import stats

import pymc_scoreprior as sp
from tests.support import location_scale, quantiles, sample


def build_point_posterior(**values):
    """Return a posterior whose draws are all equal."""
    return from_dict({"posterior": {k: np.full((2, 150), float(v)) for k, v in values.items()}})


def test_weights_flags_and_labels():
    y = np.array([[0, 1, -2], [np.nan, 4, -999]])
    with pm.Model(coords={"day": ["mon", "tue"], "site": list("abc")}) as model:
        sp.Holder("y", pm.Normal.dist(pm.Normal("mu"), 1), observed=y, dims=["day", "site"])
    table = sp.outliers(build_point_posterior(mu=0), model)
    np.testing.assert_allclose(table["weight"], np.exp(-0.25 * y.ravel() ** 2), atol=1e-12)
    np.testing.assert_allclose(table["probability"], 2 * stats.norm.sf(abs(y.ravel())), atol=0.03)
    assert list(table.index[table["outlier"]]) == [("tue", "b"), ("tue", "c")]
    assert [text.get_text() for text in sp.plot_weights(table).texts] == [
        "tue, b",
        "tue, c",
    ]


def test_rows_keep_their_labels_when_pymc_has_imputed_missing_values():
    days = pd.date_range("1973-05-01", periods=5)
    with pm.Model(coords={"day": days}) as model, pytest.warns(ImputationWarning):
        pm.Normal("y", pm.Normal("mu"), observed=[0, np.nan, 1, 50, -1], dims="day")
    draws = {"mu": quantiles(300).reshape(2, -1) / 9, "y_unobserved": np.zeros((2, 150, 1))}
    fit = from_dict({"posterior": draws}), sp.robustify(model)
    table = sp.outliers(*fit, var_name="y")
    assert list(table.index[table["outlier"]]) == [days[3]]
    assert [text.get_text() for text in sp.plot_weights(table).texts] == ["1973-05-04"]
    assert sp.loo(*fit).elpd_i.idxmin() == days[3]


@pytest.mark.slow
def test_clean_data_are_rarely_flagged_and_the_outlier_fraction_is_found():
    rng = np.random.default_rng(0)
    skewed, counts = rng.gamma(3, size=3000), rng.poisson(3, 3000)
    with pm.Model() as model:
        a = sp.Lomax("a")
        sp.Holder("skewed", pm.Gamma.dist(a, 1), observed=skewed)
        sp.holder_potential("counts", pm.Poisson.dist(a), np.r_[counts, np.full(750, 40)])
    table = sp.outliers(build_point_posterior(a=3), model.copy())
    assert table.loc["skewed", "outlier"].mean() < 0.01
    assert table.loc["counts", "outlier"][:3000].mean() < 0.01
    assert table.loc["counts", "outlier"][3000:].all()
    assert table.attrs["share"] == pytest.approx({"skewed": 0, "counts": 0.2}, abs=0.015)
    expected = np.sqrt(stats.gamma.pdf(skewed, 3) / stats.gamma.pdf(2, 3))
    np.testing.assert_allclose(table.loc["skewed", "weight"], expected, rtol=0.01)


def test_summary_of_a_well_specified_fit():
    model = location_scale(np.r_[quantiles(90), np.linspace(20, 30, 10)])
    idata = sample(model, refine=False)
    result = sp.summary(idata, model, var_names=["mu"])
    assert list(result.table.index) == ["mu"]
    for words in ["one mode", "was calibrated", "about 90%", "not active", "does not drive"]:
        assert words in repr(result)
    assert "do not exist" not in repr(result)
    ax = sp.plot_prior_posterior(idata, "sigma", model)
    prior, posterior = (patch.get_data().edges for patch in ax.patches)
    assert prior[0] < 0.01 < 0.5 < posterior[0] < posterior[-1] < 2 < 100 < prior[-1]


def test_summary_reports_the_penalty_and_an_influential_prior():
    x = np.linspace(-1, 1, 12)
    with pm.Model() as model:
        pm.Bernoulli("separated", logit_p=sp.SymmetricLomax("slope") * x, observed=x > 0)
        contaminated = np.r_[quantiles(65), np.linspace(20, 90, 35)]
        sp.Holder("y", pm.Normal.dist(0, sp.Lomax("sigma")), observed=contaminated)
    text = repr(sp.summary(sample(model, refine=False), model))
    assert "is active" in text
    assert "drives the result: ten times the scale moves slope by" in text
    assert "keeps the prior's tail for slope, so" in text


def test_outliers_are_those_of_one_mode():
    labels = np.tile([0, 1, 1], (2, 50))
    idata = from_dict({"posterior": {"mu": 10.0 * labels}, "sample_stats": {"mode": labels}})
    with pm.Model():
        sp.Holder("y", pm.Normal.dist(pm.Flat("mu"), 1), observed=[0, 0.1, 10, 10.1])
        most_probable, other = sp.outliers(idata), sp.outliers(idata, mode=0)
    assert list(most_probable["outlier"]) == list(~other["outlier"]) == [True, True, False, False]
    # The two kept points fit so well that z alone would make it 39%.
    assert most_probable.attrs["share"] == pytest.approx(0.5)


def test_tail_of_a_log_rate_can_be_probed():
    with pm.Model():
        rate = pm.math.exp(sp.SymmetricLomax("b"))
        sp.Holder("y", pm.Poisson.dist(rate), observed=[2, 3, 4, 3] * 10 + [50])
        draws = 1.1 + 0.1 * quantiles(300).reshape(2, -1)
        assert "do not exist" not in repr(sp.summary(from_dict({"posterior": {"b": draws}})))


def test_bambis_own_draws_are_refused():
    idata = build_point_posterior(mu=0, sigma=1)
    idata["posterior"].attrs["modeling_interface"] = "bambi"
    with pytest.raises(ValueError, match="predictors are centred"):
        sp.loo(idata, location_scale(quantiles(5)))
