"""The score's own posterior, and the calibration of its learning rate."""

import json
from types import SimpleNamespace

import numpy as np
import pymc as pm
import pytest
import xarray as xr

import pymc_scoreprior as sp
from pymc_scoreprior.inference.calibration import calibrate_learning_rates
from pymc_scoreprior.likelihood.discovery import find_likelihoods
from tests.support import location_scale, median, quantiles, read_record, sample

DIRTY = np.r_[quantiles(160), np.linspace(20, 30, 40)]


def get_weights(idata):
    record = json.loads(idata.posterior.attrs["scoreprior"])["likelihoods"]
    return {name: entry["weight"] for name, entry in record.items()}


def test_weight_is_calibrated_and_stored(tmp_path):
    model = location_scale(DIRTY)
    first = sample(model, refine=False)
    assert read_record(first)["method"] == "score"
    assert read_record(first)["calibrated"]

    # The estimate of the mean is 84% efficient on the 160 clean values.
    assert get_weights(first)["y"] == pytest.approx(1.257 * 0.8, rel=0.03)
    mu = np.linspace(-0.5, 0.5, 1001)
    density = np.exp(-0.838 * 160 * mu**2 / 2) / (1 + abs(mu)) ** 2
    expected = np.average(mu**2, weights=density) ** 0.5
    assert first.posterior["mu"].std() == pytest.approx(expected, rel=0.1)

    # A file is enough to redo the analysis, even if the model was rebuilt with other settings.
    first.to_netcdf(tmp_path / "fit.nc")
    stored = xr.load_datatree(tmp_path / "fit.nc")
    assert (
        sp.summary(stored, location_scale(DIRTY, gamma=0.1)).notes == sp.summary(first, model).notes
    )


def test_each_likelihood_gets_its_own_weight():
    rng = np.random.default_rng(0)
    with pm.Model() as model:
        a, b, c = (pm.Normal(name, 0, 10) for name in "abc")
        sp.Holder("given", pm.Normal.dist(a, 1), observed=DIRTY, weight=2)
        sp.holder_potential("too_narrow", pm.Normal.dist(b, 1), 1.3 * quantiles(400))
        rare = rng.permutation(2000) < 60
        sp.Holder("rare", pm.Bernoulli.dist(logit_p=c), observed=rare)
    idata = sample(model, refine=False)
    assert get_weights(idata)["given"] == 2
    # The sandwich variance of a Normal mean whose data have variance v, with a fixed scale of 1.
    v = 1.3**2
    variance = v * (1 + 0.5 * v) ** 3 / (1 + v) ** 1.5 / 400
    assert idata.posterior["b"].std() == pytest.approx(variance**0.5, rel=0.1)
    # With one parameter, every score estimates a proportion as the likelihood does.
    assert idata.posterior["c"].std() == pytest.approx((60 * 0.97) ** -0.5, rel=0.15)


@pytest.mark.parametrize("options", [{}, {"gamma": 0.25}])
def test_pairs_keep_their_spread_and_the_default_weight(options):
    rng = np.random.default_rng(0)
    y = rng.normal(size=300) + rng.normal(size=(2, 300))
    with pm.Model() as model:
        effects = sp.Lomax("tau") * pm.Normal("z", shape=300)
        sp.Holder("y", pm.Normal.dist(effects, sp.Lomax("sigma")), observed=y, **options)
    idata = sample(model, refine=False, nuts_sampler="pymc")
    between = y.mean(axis=0).var() - y.var(axis=0, ddof=1).mean() / 2
    assert median(idata, "tau") == pytest.approx(between**0.5, abs=0.07)  # One posterior sd.
    assert not read_record(idata)["calibrated"]


def test_a_score_without_parameters_is_not_reported_as_calibrated():
    with pm.Model() as model:
        pm.Normal("unrelated")
        sp.Holder("y", pm.Normal.dist(), observed=DIRTY, gamma=0.5)
    assert "was not calibrated" in repr(sp.summary(sample(model, 100), model))


def test_model_with_a_discrete_variable_is_calibrated():
    with pm.Model() as model:
        sp.Holder("y", pm.Normal.dist(pm.Poisson("k", 2), sp.Lomax("sigma")), observed=DIRTY + 3)
    idata = sample(model, 200, refine=False)
    assert median(idata, "k") == 3
    assert get_weights(idata)["y"] == pytest.approx(1.257 * 0.8, rel=0.05)
    assert "not searched" in repr(sp.summary(idata, model))


def test_own_step_gets_the_calibrated_weight_and_a_failure_restores_it():
    model = location_scale(DIRTY)
    (likelihood,) = find_likelihoods(model)
    seen = []

    def stop(**_):
        seen.append(likelihood.learning_rate.get_value())
        raise RuntimeError("stop")

    with pytest.raises(RuntimeError, match="stop"):
        sample(model, step=pm.Slice(model=model), callback=stop)
    assert seen[0] == pytest.approx(1.257 * 0.8, rel=0.03)
    assert likelihood.learning_rate.get_value() == pytest.approx(1.257, rel=1e-3)


@pytest.mark.parametrize(
    ("estimate", "expected", "has_converged"),
    [
        (lambda rate: 0.02, 0.02, True),
        (lambda rate: 1.2, 1.2, True),
        (lambda rate: 1.4 * (1.4 / rate) ** 2, 1.4, True),
        (lambda rate: rate / 2, 1, False),
        (lambda rate: None, 1, False),
    ],
    ids=["far", "near", "oscillating", "spiralling", "not measurable"],
)
def test_calibration_ends_at_a_rate_that_confirms_itself(estimate, expected, has_converged):
    calibrator = SimpleNamespace(default_rate=1.0, estimate_rate=lambda _, rate: estimate(rate))
    rate = calibrate_learning_rates({"y": calibrator}, lambda rates: None)["y"]
    assert rate.value == pytest.approx(expected, rel=0.25)
    assert rate.has_converged == has_converged
