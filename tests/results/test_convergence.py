"""`summary` and `compare` say first when a fit has not converged."""

import numpy as np
import pymc as pm
import pytest
from arviz_base import from_dict

import pymc_scoreprior as sp
from pymc_scoreprior.results.convergence import check_convergence
from tests.support import quantiles

NOISE = np.random.default_rng(0).normal(size=(2, 1000))
SHIFTED = NOISE + np.array([[0], [0.5]])


@pytest.fixture(scope="module")
def model():
    with pm.Model() as model:
        pm.Normal("y", pm.Normal("mu") / 10 + 0 * pm.Normal("other"), observed=quantiles(100))
    return model


@pytest.mark.parametrize(
    ("draws", "expected"),
    [
        (SHIFTED, "R-hat is 1.0"),
        (SHIFTED.reshape(1, -1), "R-hat is 1.0"),
        (NOISE[:, :50].repeat(20, axis=1), "the effective sample size is"),
        (np.ones((2, 1000)), "a chain never moved in mu"),
        (NOISE * np.nan, "cannot be estimated"),
    ],
    ids=["chains disagree", "one chain drifts", "autocorrelated", "stuck", "nan"],
)
def test_each_failure_is_named(draws, expected):
    convergence = check_convergence(from_dict({"posterior": {"mu": draws}}), ["mu"])
    assert expected in convergence.describe_problems()


def test_constant_elements_and_discrete_variables_are_no_failure():
    draws = {"matrix": np.stack([np.ones_like(NOISE), NOISE], -1), "state": np.ones((2, 1000), int)}
    assert check_convergence(from_dict({"posterior": draws}), list(draws)).problems == ()


def test_summary_starts_with_failures_of_variables_that_are_not_shown(model):
    result = sp.summary(from_dict({"posterior": {"mu": NOISE, "other": NOISE}}), model)
    assert result.converged
    assert "converged" not in repr(result)

    groups = {
        "posterior": {"mu": NOISE, "other": SHIFTED},
        "sample_stats": {"diverging": np.arange(2000).reshape(2, -1) < 3},
    }
    result = sp.summary(from_dict(groups), model, var_names=["mu"])
    assert not result.converged
    assert result.notes[0].startswith("The fit has not converged")
    assert "for other" in result.notes[0]
    assert "3 of 2000 transitions diverged" in result.notes[0]
    assert repr(result).startswith(result.notes[0])
    assert result._repr_html_().index("not converged") < result._repr_html_().index("<table")


def test_compare_marks_the_fit_that_has_not_converged(model, caplog):
    fits = {
        "mixed": (from_dict({"posterior": {"mu": NOISE + 2, "other": NOISE}}), model),
        "unmixed": (from_dict({"posterior": {"mu": NOISE, "other": SHIFTED}}), model),
    }
    table = sp.compare(fits)
    assert list(table.iloc[:, 0].items()) == [("unmixed", False), ("mixed", True)]
    (message,) = caplog.messages
    assert message.startswith("The fit 'unmixed' has not converged")
