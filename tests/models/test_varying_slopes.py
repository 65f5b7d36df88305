"""The varying-slope model against SciPy and against least squares on clean data."""

import arviz_stats as azs
import numpy as np
import pandas as pd
import pytest
from pymc_scoreprior.models.varying_slopes import build_model, sample
from scipy import stats

import pymc_scoreprior as sp
from tests.models.evaluate import evaluate
from tests.support import QUIET

X, Y, GROUPS = np.array([10.0, 11, 12, 15]), [1.0, 3, 2, 6], ["b", "a", "b", "a"]


@pytest.mark.parametrize("form", ["centred", "non_centred"])
def test_both_forms_give_each_group_its_own_line(form):
    model = build_model(X, Y, GROUPS, form=form)
    point = {"level": 2, "level_sd": 3, "slope": 1, "slope_sd": 0.5, "sigma": 2}
    point |= {"level_offset": [1, -1], "slope_offset": [0, 2]}
    point |= {"group_level_standardised": [1, -1], "group_slope_standardised": [0, 2]}
    intercept, slope = (
        evaluate(model, model[name], **point) for name in ("group_intercept", "group_slope")
    )
    assert model.coords["group"] == ("a", "b")
    rows = [1, 0, 1, 0]
    expected = stats.norm.logpdf(Y, intercept[rows] + slope[rows] * X, 2).sum()
    assert evaluate(model, model.observedlogp, **point) == pytest.approx(expected)


def simulate_lines(group_sd):
    """Return x and the responses of 8 groups, as rows."""
    rng, x = np.random.default_rng(0), np.arange(-4.0, 5)
    y = rng.normal(50, group_sd, (8, 1)) + rng.normal(10, group_sd / 4, (8, 1)) * x
    return x, y + rng.normal(size=(8, 9))


def build_from_rows(x, y, **options):
    return build_model(np.tile(x, len(y)), y.ravel(), np.repeat(range(len(y)), len(x)), **options)


@pytest.mark.parametrize(("unit", "scale"), [(1000, 1), (1e-5, None)])
def test_large_and_small_effects_match_least_squares(unit, scale):
    x, y = simulate_lines(group_sd=5)
    model = build_from_rows(x, unit * y, scale=scale)
    result = sample(model, draws=300, tune=400, chains=2, nuts_sampler="pymc", **QUIET)
    (slopes, levels), squares, *_ = np.polyfit(x, y.T, 1, full=True)
    median = result["posterior"].to_dataset().median(["chain", "draw"]) / unit
    # One standard error of a group's slope and level.
    np.testing.assert_allclose(median["group_slope"], slopes, atol=0.13)
    np.testing.assert_allclose(median["group_level"], levels, atol=0.33)
    assert median["level_sd"] == pytest.approx(levels.std(ddof=1), rel=0.15)
    assert median["slope_sd"] == pytest.approx(slopes.std(ddof=1), rel=0.15)
    assert median["sigma"] == pytest.approx(np.sqrt(squares.sum() / (8 * 7)), rel=0.1)
    assert azs.rhat(result["posterior"].to_dataset()).to_dataarray().max() < 1.05


@pytest.mark.parametrize(
    ("group_sd", "name"), [(0, "level_offset"), (5, "group_level_standardised")]
)
def test_the_default_form_follows_the_differences_between_groups(group_sd, name):
    model = build_from_rows(*simulate_lines(group_sd))
    assert model[name] in model.free_RVs


def test_a_change_of_unit_only_rescales_the_posterior():
    x, y = simulate_lines(group_sd=5)

    def compute_log_ratio(unit, x_unit):
        model = build_from_rows(x_unit * x, unit * y, form="non_centred")
        offsets = {"level_offset": np.ones(8), "slope_offset": np.ones(8)}
        first, second = (
            evaluate(
                model,
                model.logp(jacobian=False),
                **dict.fromkeys(["level", "level_sd", "sigma"], value * unit),
                **dict.fromkeys(["slope", "slope_sd"], value * unit / x_unit),
                **offsets,
            )
            for value in (10, 30)
        )
        return first - second

    assert compute_log_ratio(1e4, 1e-2) == pytest.approx(compute_log_ratio(1, 1))


@pytest.mark.slow
def test_the_robust_fit_of_corrupted_data_matches_least_squares_on_clean_data():
    rng = np.random.default_rng(0)
    x = np.arange(2000.0, 2015)
    clean = rng.normal(50, 3, (6, 1)) + rng.normal(2, 0.5, (6, 1)) * (x - 2007)
    clean = clean + rng.normal(size=(6, 15))
    y, wrong = clean.ravel().copy(), [3, 20, 37, 56, 65, 83]
    y[wrong] = -999
    model = build_model(np.tile(x, 6), y, np.repeat(list("uvwxyz"), 15), robust=True)
    result = sample(model, draws=300, tune=300, chains=2, nuts_sampler="pymc", **QUIET)

    (slopes, _), squares, *_ = np.polyfit(x, clean.T, 1, full=True)
    posterior = result["posterior"].to_dataset().median(["chain", "draw"])
    # Two standard errors of one group's slope, and of sigma.
    np.testing.assert_allclose(posterior["group_slope"], slopes, atol=0.12)
    assert posterior["sigma"] == pytest.approx(np.sqrt(squares.sum() / (6 * 13)), abs=0.16)
    assert set(wrong) <= set(sp.outliers(result, model).query("outlier").index)


@pytest.mark.slow
def test_an_outlying_group_does_not_inflate_the_sd_of_the_levels():
    x, y = simulate_lines(group_sd=5)
    model = build_from_rows(x, 1000 * y + 300_000 * (np.arange(8) == 2)[:, None], robust=True)
    result = sample(model, draws=200, tune=200, chains=2, nuts_sampler="pymc", **QUIET)
    expected = 1000 * np.delete(y.mean(axis=1), 2).std(ddof=1)
    assert result["posterior"]["level_sd"].median() == pytest.approx(expected, rel=0.2)
    assert list(sp.outliers(result, model, var_name="group_level").query("outlier").index) == [2]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"form": "marginal"}, "`form` must be"),
        ({"scale": -1}, "`scale` must be"),
        ({"groups": ["a", "b"]}, "differ in length"),
        ({"groups": ["a"] * 4}, "two groups"),
        ({"groups": ["a", None, "b", "a"]}, "missing values, first at index 1"),
        ({"response": [1, np.nan, 2, 3]}, r"`response` must be finite.*index 1\. Drop"),
        ({"predictor": pd.to_timedelta([1, None, 3, 4], unit="D")}, r"`predictor`.*index 1\."),
        ({"response": GROUPS}, "must be numbers"),
        ({"predictor": pd.Series(X), "response": pd.Series(Y)[::-1]}, "different indexes"),
    ],
)
def test_bad_input_raises(arguments, message):
    with pytest.raises((TypeError, ValueError), match=message):
        build_model(**{"predictor": X, "response": Y, "groups": GROUPS} | arguments)
