"""The reader of data, and the errors for data that a score cannot use."""

from datetime import date

import numpy as np
import pandas as pd
import pyarrow as pa
import pymc as pm
import pytest
from pymc.exceptions import ImputationWarning

import pymc_scoreprior as sp
from pymc_scoreprior.likelihood.discovery import find_likelihoods

Y = np.array([0.0, 2, 1, 4, 3, 5])
X = np.array([0.1, np.nan, 0.3, 0.4, np.nan, 0.6])


@pytest.mark.parametrize(
    "values", [[1, None, 3], [True, False], [True, None], [0.5, None]], ids=str
)
@pytest.mark.parametrize("container", [pa.array, lambda values: pa.chunked_array([values])])
def test_arrow_arrays_are_read_as_lists(container, values):
    np.testing.assert_array_equal(sp.read_array(container(values)), np.array(values, float))


@pytest.mark.parametrize(
    "values",
    [
        pd.to_timedelta([1, None, 3], unit="D"),
        pd.Series(pd.to_datetime(["2020-01-01", None, "2020-01-03"], utc=True)),
        np.array([1, "NaT", 3], "timedelta64[ns]"),
        [np.timedelta64(1, "D"), None, np.timedelta64(3, "D")],
        pa.array([date(2020, 1, 1), None, date(2020, 1, 3)]),
    ],
)
def test_dates_and_durations_raise(values):
    with pytest.raises(TypeError, match=r"`age`.*dates or durations.*index 1\..*Choose a unit"):
        sp.read_array(values, "age")


@pytest.mark.parametrize("wrap", [sp.Holder, sp.holder_potential])
@pytest.mark.parametrize(
    "make_dist",
    [
        lambda slope: pm.Normal.dist(slope * X, 1),
        lambda slope: pm.Normal.dist(0, pm.math.exp(slope * X)),
        lambda slope: pm.Poisson.dist(pm.math.exp(pm.math.dot(X[:, None], slope[None]))),
        lambda slope: pm.Censored.dist(pm.Normal.dist(slope * X, 1), -9, 9),
    ],
)
def test_nan_predictor_raises_with_its_rows(wrap, make_dist):
    with pm.Model() as model:
        dist = make_dist(pm.Normal("slope"))
        with pytest.raises(ValueError, match=r"'y' is NaN at 2 indexes \(1, 4\)\. Drop"):
            wrap("y", dist, observed=Y)
    assert list(model.named_vars) == ["slope"]


def test_nan_predictor_is_found_by_robustify_and_after_set_data():
    with pm.Model() as model:
        pm.Normal("y", pm.Normal("slope") * pm.Data("x", Y), observed=Y)
    robust = sp.robustify(model)
    for each, call in [(model, sp.robustify), (robust, find_likelihoods)]:
        pm.set_data({"x": X}, model=each)
        with pytest.raises(ValueError, match=r"\('x'\) of 'y' is NaN at 2 indexes"):
            call(each)


def test_nan_that_the_model_replaces_is_accepted():
    with pm.Model() as model:
        x = pm.math.constant(X)
        filled = pm.math.switch(pm.math.eq(x, x), x, pm.Normal("fill"))
        sp.Holder("y", pm.Normal.dist(filled, 1), observed=Y)
    assert np.isfinite(model.compile_logp(mode="FAST_COMPILE")({"fill": np.array(0.0)}))


@pytest.mark.parametrize(
    "observe",
    [
        lambda sigma: pm.GARCH11("y", sigma, 0.1, 0.1, 1, observed=Y),
        lambda sigma: pm.gp.Marginal(cov_func=pm.gp.cov.ExpQuad(1, 1)).marginal_likelihood(
            "y", Y[:, None], Y, sigma
        ),
    ],
    ids=["GARCH11", "gp.Marginal"],
)
def test_single_multivariate_observation_raises(observe):
    with pm.Model() as model:
        observe(pm.HalfNormal("sigma"))
    with pytest.raises(ValueError, match=r"single multivariate observation.*its 6 values"):
        sp.robustify(model)


def test_partly_missing_rows_need_the_refined_fit_of_an_mvnormal():
    with pm.Model() as model:
        mu = pm.Normal("mu", shape=2)
        with pytest.warns(ImputationWarning):
            pm.MvNormal("y", mu, np.eye(2), observed=np.c_[X, Y])
        with pytest.raises(ValueError, match=r"partly missing at 2 indexes \(1, 4\).*`MvNormal`"):
            sp.Holder("t", pm.MvStudentT.dist(4, mu=mu, scale=np.eye(2)), observed=np.c_[X, Y])
    with pytest.raises(NotImplementedError, match=r"partly missing at 2 indexes \(1, 4\)"):
        sp.robustify(model, gamma=0.5)
    with pytest.raises(NotImplementedError, match="a score needs whole rows"):
        sp.robustify(model).logp()


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"case_weights": Y[:5]}, ValueError, r"shape \(5,\).*shape \(6,\)"),
        ({"case_weights": Y - 1}, ValueError, "must not be negative"),
        ({"case_weights": X}, ValueError, "must be finite"),
        ({"case_weights": Y, "gamma": 0.5}, NotImplementedError, "a score does not take"),
    ],
)
def test_bad_case_weights_raise(options, error, message):
    with pm.Model(), pytest.raises(error, match=message):
        sp.Holder("y", pm.Normal.dist(), observed=Y, **options)
