"""`sample` honours or rejects each argument as `pm.sample` does, and changes no model."""

import logging

import numpy as np
import pymc as pm
import pytensor.tensor as pt
import pytest
import xarray as xr
from pymc.model.transform.optimization import freeze_model

from pymc_scoreprior.graph.tensors import INTERPRET_WITH_REWRITES
from pymc_scoreprior.inference import refinement
from pymc_scoreprior.inference.chains import build_step
from pymc_scoreprior.inference.planning import Planner
from tests.support import get_excluded_rows, location_scale, median, quantiles, read_record, sample

Y = np.r_[quantiles(40), 30]


@pytest.fixture(scope="module")
def model():
    return location_scale(Y)


@pytest.fixture(scope="module")
def bimodal():
    with pm.Model() as model:
        pm.Normal("y", pm.Normal("x", 0.5, 5) ** 2, 1, observed=16 + quantiles(10))
    return model


@pytest.mark.parametrize(
    "options",
    [
        {"backend": "c"},
        {"init": "jitter+adapt_diag_grad"},
        {"nuts": {"gamma": 0.1}},
        {"refine": True},
    ],
    ids=str,
)
def test_options_give_the_refined_posterior(model, options):
    idata = sample(model, 200, **options)
    assert get_excluded_rows(idata) == [40]
    assert median(idata, "sigma") == pytest.approx(1, abs=0.05)


def test_nuts_options_reach_the_step(model):
    stats = sample(model, 50, tune=0, step_scale=0.01, max_treedepth=2).sample_stats
    np.testing.assert_allclose(stats["step_size"], 0.01 / 2**0.25)
    assert stats["tree_depth"].max() == 2


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"init": "nonsense"}, ValueError, "Unknown initializer"),
        ({"nuts_sampler": "nonsense"}, ValueError, "Sampler nonsense not found"),
        ({"target_accept": 0.9, "nuts": {"target_accept": 0.8}}, ValueError, "defined twice"),
        ({"target_accept": 2}, ValueError, "target_accept must be in"),
    ],
    ids=lambda value: "" if not isinstance(value, dict) else " ".join(value),
)
@pytest.mark.parametrize("fixture", ["model", "bimodal"])
def test_bad_options_are_rejected(request, fixture, options, error, message):
    with pytest.raises(error, match=message):
        sample(request.getfixturevalue(fixture), 10, **options)


def test_a_compiled_step_samples_the_score(model):
    step = pm.Slice([model["sigma"]], model=model)
    idata = sample(model, 50, step=step, nuts={"max_treedepth": 1})
    assert read_record(idata)["method"] == "score"
    assert idata.sample_stats["tree_depth"].max() == 1
    with pytest.raises(ValueError, match="compiled against the score"):
        sample(model, step=step, refine=True)
    with pytest.raises(ValueError, match="Invalid key"):
        sample(model, step=pm.NUTS(model=model), target_accept=0.9)


def test_a_step_function_samples_the_refined_model(model):
    idata = sample(model, step=lambda target: pm.Slice(model=target))
    assert get_excluded_rows(idata) == [40]
    assert "diverging" not in idata.sample_stats
    assert median(idata, "sigma") == pytest.approx(1, abs=0.05)


def test_target_accept_survives_the_fallback_to_the_jumping_step(bimodal):
    idata = sample(bimodal, nuts_sampler="numpyro", target_accept=0.6)
    assert idata.sample_stats["acceptance_rate"].mean() < 0.8
    expected = 1 / (1 + np.exp(-(4.5**2 - 3.5**2) / 50))
    assert (idata.posterior["x"] > 0).mean() == pytest.approx(expected, abs=0.06)


def test_chains_do_not_depend_on_the_number_of_cores(bimodal):
    sequential, parallel = (sample(bimodal, 50, tune=150, cores=cores) for cores in (1, 2))
    assert set(sequential.sample_stats["mode"].values.flat) == {0, 1}
    xr.testing.assert_equal(sequential.posterior["x"], parallel.posterior["x"])


def test_the_jumping_step_is_tuned_in_every_chain_beside_another_step(bimodal):
    idata = sample(bimodal, 20, tune=100, step=lambda target: pm.Slice(model=target))
    assert (idata.sample_stats["step_size"].mean("draw") > 0.5).all()  # It starts at 0.25.


def test_the_jumping_step_reads_a_point_by_name():
    with pm.Model() as model:
        pm.Normal("y", pt.stack([pm.Flat("a"), pm.Flat("b")]), 1, observed=[0, 100])
    rng = np.random.default_rng(0)
    planner = Planner(model, model.initial_point(), [], rng, mode=INTERPRET_WITH_REWRITES)
    step = build_step(planner.plan(rng, print), model, {}, draws_start=False)
    step.setup_chain(rng, 0, 1)
    point, _ = step.step({"b": np.array(100.0), "a": np.array(0.0)})
    assert (point["a"], point["b"]) == pytest.approx((0, 100), abs=5)


def test_a_frozen_model_is_refined(model):
    assert get_excluded_rows(sample(freeze_model(model), 20, init="adapt_diag")) == [40]


def test_each_stage_is_reported_unless_quiet(model, caplog):
    with caplog.at_level(logging.INFO, "pymc"):
        sample(model, 10)
        assert not caplog.messages
        sample(model, 10, quiet=False, progressbar=False)
    for stage in ["Searching for the inliers", "Refining the vague", "set aside as outliers: 1"]:
        assert stage in caplog.text


@pytest.mark.parametrize("is_interrupted", [False, True])
def test_the_model_is_left_unchanged(model, monkeypatch, is_interrupted):
    def interrupt(*args):
        raise KeyboardInterrupt

    def describe():
        logp = model.compile_logp(mode="FAST_COMPILE")(model.initial_point())
        return float(logp), dict(model.named_vars), dict(model.rvs_to_initial_values)

    before = describe()
    if is_interrupted:
        monkeypatch.setattr(refinement, "select_candidates", interrupt)
        with pytest.raises(KeyboardInterrupt):
            sample(model)
    else:
        sample(model, 10, init="adapt_diag", refine=False)
    assert describe() == before
