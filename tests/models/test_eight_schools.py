"""Both forms of the model against quadrature, and the checks on its input."""

from functools import partial

import arviz_stats as azs
import numpy as np
import pandas as pd
import pymc as pm
import pytest
from pymc_scoreprior.models.eight_schools import SCHOOLS, build_model, sample

import pymc_scoreprior as sp
from case_studies.eight_schools.exact import exact_posterior
from case_studies.eight_schools.priors import lomax
from case_studies.eight_schools.tables import summarise_draws, summarise_exact
from tests.support import QUIET

EFFECTS = pd.Series([-3.0, 0.5, 4.0, 1.0, 7.0, 2.5], index=list("uvwxyz"))
ERRORS = [2.0, 3.0, 2.5, 1.5, 4.0, 2.0]


@pytest.mark.parametrize(("form", "sampler"), [("marginal", None), ("non_centred", "pymc")])
def test_posterior_matches_quadrature(form, sampler):
    prior = lomax("variance", 4.0)
    model = build_model(EFFECTS, ERRORS, form=form, **prior.model_arguments)
    result = sample(
        model, draws=1000, tune=500, chains=2, cores=1, nuts_sampler=sampler, random_seed=0
    )
    posterior = result["posterior"].to_dataset()
    exact = exact_posterior(EFFECTS, ERRORS, prior)

    sampled = summarise_draws(posterior)
    for quantity, expected in summarise_exact(exact).items():
        value, mcse = sampled[quantity]
        assert abs(value - expected) < 4 * mcse, quantity

    theta = posterior["theta"]
    assert list(theta["school"]) == list(EFFECTS.index)
    for moment, expected in [("mean", exact.theta_mean), ("sd", exact.theta_sd)]:
        value = theta.reduce(np.mean if moment == "mean" else np.std, ["chain", "draw"])
        np.testing.assert_array_less(abs(value - expected), 4 * azs.mcse(theta, method=moment))


@pytest.mark.parametrize("sampler", [None, "pymc"])
def test_large_effects_do_not_stay_in_the_false_mode(sampler):
    effects, errors = 600 * SCHOOLS["effect"], 100 * SCHOOLS["standard_error"]
    model = build_model(effects, errors, variance_prior=sp.Lomax)
    result = sample(model, draws=2000, tune=500, chains=2, nuts_sampler=sampler, **QUIET)
    tau = result["posterior"]["tau"]
    # The expected quantiles are from quadrature. The false mode has tau near 1.
    for level, expected in [(0.025, 3472), (0.5, 5466), (0.975, 9811)]:
        mcse = azs.mcse(tau, method="quantile", prob=level).item()
        assert mcse < 0.05 * expected
        assert abs(tau.quantile(level).item() - expected) < 4 * mcse


def test_rubins_data_keep_the_papers_scale_of_one():
    tau2 = sample(build_model(), random_seed=0)["posterior"]["tau2"]
    assert (tau2 < 0.935).mean() == pytest.approx(0.5, abs=0.032)


def test_a_potential_added_to_the_model_is_not_ignored(monkeypatch):
    with build_model() as model:
        pm.Potential("positive_mean", pm.math.log(model["mu"] > 0))

    def raise_on_call(**_):
        raise RuntimeError("sp.sample was called")

    monkeypatch.setattr(sp, "sample", raise_on_call)
    with pytest.raises(RuntimeError, match="was called"):
        sample(model)


def test_series_are_matched_by_index():
    errors = pd.Series(ERRORS, index=EFFECTS.index).iloc[::-1]
    model = build_model(EFFECTS, errors, form="non_centred")
    _, sigma = model["y"].owner.op.dist_params(model["y"].owner)
    np.testing.assert_array_equal(sigma.eval(mode="FAST_COMPILE"), ERRORS)


@pytest.mark.parametrize(
    "effects",
    [[1, 2, 3], (1, 2, 3), np.float32([1, 2, 3]), pd.Series([1, 2, 3], dtype="Int64")],
    ids=["list", "tuple", "float32", "nullable"],
)
def test_data_in_any_container(effects):
    model = build_model(effects, [1, 1, 2], labels=["a", "b", "c"])
    np.testing.assert_array_equal(model.rvs_to_values[model["y"]].data, [1.0, 2.0, 3.0])
    assert model.coords["school"] == ("a", "b", "c")


@pytest.mark.parametrize(
    "prior",
    [
        pm.HalfFlat,
        partial(pm.Uniform, lower=0, upper=100),
        lambda name: pm.HalfNormal(name, pm.HalfFlat("width")),
        lambda name: pm.Deterministic(name, pm.math.exp(pm.Normal("log_spread"))),
    ],
    ids=["flat", "bounded", "hyperprior", "derived"],
)
@pytest.mark.parametrize("keyword", ["variance_prior", "sd_prior"])
def test_any_positive_prior_is_accepted(keyword, prior):
    assert {"mu", "tau", "tau2"} <= set(build_model(**{keyword: prior}).named_vars)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"effects": None}, "both `effects` and `standard_errors`"),
        ({"effects": [1, 2]}, "2 `effects` but 3 `standard_errors`"),
        ({"effects": []}, "not empty"),
        ({"effects": [[1, 2, 3]]}, "one-dimensional"),
        ({"effects": ["a", "b", "c"]}, "must be numbers"),
        ({"effects": [1, np.nan, 3]}, r"`effects` must be finite.*index 1\. Drop"),
        ({"effects": pd.to_timedelta([1, None, 3], unit="D")}, r"`effects`.*index 1\."),
        ({"effects": pd.Series([1, None, 3], dtype="Int64")}, "must be finite"),
        ({"effects": np.ma.masked_equal([1, 2, 3], 2)}, "must be finite"),
        ({"standard_errors": [1, 0, 1]}, r"must be positive, but is 0 at index 1\. Correct"),
        ({"standard_errors": pd.Series([1, 1, 1], index=list("abc"))}, "different studies"),
        ({"labels": ["a", "a", "b"]}, "'a' is repeated at index 1"),
        ({"form": "centred"}, "`form` must be"),
        ({"variance_prior": pm.HalfFlat, "sd_prior": pm.HalfFlat}, "not both"),
        ({"sd_prior": pm.Flat}, "negative values"),
        ({"variance_prior": partial(pm.Uniform, lower=-1, upper=1)}, "negative values"),
        ({"sd_prior": partial(pm.HalfNormal, shape=3)}, "must be a scalar"),
        ({"variance_prior": pm.HalfFlat}, "improper posterior with fewer than 4"),
        (
            {"effects": [1, 2], "standard_errors": [1, 1], "sd_prior": pm.HalfFlat},
            "improper posterior with fewer than 3",
        ),
    ],
)
def test_bad_input_raises(arguments, message):
    with pytest.raises((TypeError, ValueError), match=message):
        build_model(**{"effects": pd.Series([1, 2, 3]), "standard_errors": [1, 1, 1]} | arguments)
