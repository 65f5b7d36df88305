"""The regression's density against SciPy's, and the checks on its input."""

import numpy as np
import pandas as pd
import pytest
from pymc_scoreprior.models.regression import build_model, sample
from scipy import stats

from tests.models.evaluate import evaluate
from tests.support import QUIET, fit_least_squares

X = pd.DataFrame({"year": [1990, 1991, 1993, 1999], "dose": [0.5, 0.1, 0.9, 0.2]}, list("abcd"))
Y = pd.Series([3, 0, 4, 7], X.index)
POINT = {"level": 1.0, "slope": [0.1, -0.4], "sigma": 2.0, "alpha": 3.0}


@pytest.mark.parametrize(
    ("family", "logp"),
    [
        ("normal", lambda line: stats.norm.logpdf(Y, line, 2)),
        ("student_t", lambda line: stats.t.logpdf(Y, 4, line, 2)),
        ("poisson", lambda line: stats.poisson.logpmf(Y, np.exp(line))),
        ("negative_binomial", lambda line: stats.nbinom.logpmf(Y, 3, 3 / (3 + np.exp(line)))),
    ],
)
def test_the_intercept_and_slopes_apply_to_the_raw_predictors(family, logp):
    model = build_model(X, Y, family=family)
    line = evaluate(model, model["intercept"], **POINT) + X @ POINT["slope"]
    assert line.mean() == pytest.approx(1, abs=0.2)
    assert evaluate(model, model.observedlogp, **POINT) == pytest.approx(logp(line).sum())


@pytest.mark.parametrize("family", ["normal", "student_t", "poisson", "negative_binomial"])
def test_a_change_of_unit_only_rescales_the_posterior(family):
    x_unit = np.array([86_400, 1e-3])
    unit, origin = (1e4, 7e5) if family in ("normal", "student_t") else (1, 0)

    def compute_log_ratio(model, unit, origin, x_unit):
        first, second = (
            evaluate(
                model,
                model.logp(jacobian=False),
                level=origin + unit * factor * POINT["level"],
                slope=unit * factor * np.array(POINT["slope"]) / x_unit,
                sigma=unit * factor * POINT["sigma"],
                alpha=POINT["alpha"],
            )
            for factor in (1, 2)
        )
        return first - second

    expected = compute_log_ratio(build_model(X, Y, family=family), 1, 0, 1)
    model = build_model(X * x_unit + 5, origin + unit * Y, family=family)
    assert compute_log_ratio(model, unit, origin, x_unit) == pytest.approx(expected)


def test_effects_in_the_thousands_match_least_squares():
    rng = np.random.default_rng(0)
    x = rng.normal(size=(25, 2))
    y = 50_000 + x @ [3000, -8000] + rng.normal(0, 200, 25)
    posterior = sample(build_model(x, y), draws=300, chains=2, **QUIET)["posterior"]
    coefficients, errors, sigma = fit_least_squares(np.c_[np.ones(25), x], y)
    median = posterior.to_dataset().median(["chain", "draw"])
    difference = np.r_[median["intercept"], median["slope"]] - coefficients
    np.testing.assert_array_less(abs(difference), 0.3 * errors)
    assert median["sigma"] == pytest.approx(sigma, rel=0.1)


@pytest.mark.parametrize(
    ("predictors", "names"),
    [(X, ("year", "dose")), (X["dose"], ("dose",)), (X.values, (0, 1)), ([1, 2, 3, 5], (0,))],
)
def test_labels_come_from_the_data(predictors, names):
    model = build_model(predictors, Y, robust=True)
    assert model.coords == {"predictor": names, "observation": tuple("abcd")}


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"family": "gaussian"}, "`family` must be"),
        ({"scale": 0}, "`scale` must be"),
        ({"response": [1, 2]}, "'predictors': 4, 'response': 2"),
        ({"response": Y[::-1]}, "different indexes, first at position 0"),
        ({"response": [1, np.nan, 2, 3]}, r"`response` must be finite.*index 1\. Drop"),
        ({"predictors": pd.to_timedelta([1, None, 3, 4], unit="D")}, r"`predictors`.*index 1\."),
        ({"response": X}, "`response` must be one-dimensional"),
        ({"response": Y / 2, "family": "poisson"}, r"must be counts.*1\.5 at index 0"),
        ({"response": 0 * Y}, "is 0 in every row"),
        ({"predictors": [], "response": []}, "not empty"),
        ({"predictors": X.assign(one=1)}, r"\['one'\] are constant"),
        ({"predictors": X.assign(town="Ely")}, "must be numbers"),
    ],
)
def test_bad_input_raises(arguments, message):
    with pytest.raises((TypeError, ValueError), match=message):
        build_model(**{"predictors": X, "response": Y} | arguments)
