"""`sample` finds the right modes, and gives each its share."""

import json

import numpy as np
import pymc as pm
import pytest
from pymc.blocking import RaveledVars
from scipy import special

import pymc_scoreprior as sp
from pymc_scoreprior.estimation.objective import Objective, TargetSettings
from pymc_scoreprior.graph.tensors import INTERPRET_WITH_REWRITES
from pymc_scoreprior.inference.mode_jumping import ModeJumpingNUTS
from pymc_scoreprior.inference.modes import Mode
from tests.support import QUIET, load, location_scale, median, quantiles, regression, sample

X = np.r_[1:21, 60:64]
LEVERAGE = np.c_[X, np.where(X < 30, 1 + 2 * X + 0.5 * (-1.0) ** X, 0)]


@pytest.mark.parametrize(
    "sampler", [None, "nutpie", pytest.param("numpyro", marks=pytest.mark.slow)]
)
def test_leverage_points(sampler):
    idata = sample(regression(LEVERAGE), nuts_sampler=sampler, refine=sampler != "numpyro")
    np.testing.assert_allclose(idata.posterior["b"][..., 1].mean("draw"), 2.01, atol=0.02)


@pytest.mark.slow
def test_mislabelled_leverage_point():
    x, y = np.repeat([-1, 1, 20], [20, 20, 1]), np.repeat([1, 0, 1, 0], [4, 16, 16, 5])
    with pm.Model() as model:
        sp.Holder("y", pm.Bernoulli.dist(logit_p=sp.SymmetricLomax("slope") * x), observed=y)
    assert sp.estimate(model).params["slope"] == pytest.approx(special.logit(0.8), abs=1e-3)
    assert median(sample(model), "slope") == pytest.approx(1.39, abs=0.15)


@pytest.mark.parametrize(("refine", "expected"), [(False, 27_500), (True, 27_750)])
def test_data_far_from_the_priors_scale(refine, expected):
    # The gamma-score's estimate, and the mean without the two negative values.
    idata = sample(location_scale(1000 * load("newcomb")), refine=refine)
    assert median(idata, "mu") == pytest.approx(expected, abs=200)


def test_small_hard_inputs():
    with pm.Model() as model:
        far = np.linspace(99, 101, 5)
        sp.Holder("far", pm.Normal.dist(sp.SymmetricLomax("centre"), 1), observed=far)
        rounded = 1.35 * np.round(quantiles(100) / 1.35)
        sp.Holder("rounded", pm.Normal.dist(0, sp.Lomax("sigma")), observed=rounded)
        counts = [2, 3, 4, 3, 2, 5, 3, 4, 1, 3, 500]
        sp.holder_potential("counts", pm.Poisson.dist(sp.Lomax("rate")), counts)
    idata = sample(model)
    assert abs(idata.posterior["centre"] - 100).max() < 5
    assert median(idata, "sigma") == pytest.approx(1, abs=0.2)
    assert median(idata, "rate") == pytest.approx(3.14, abs=0.25)


def test_separated_modes_get_their_known_shares():
    parts = [pm.Normal.dist(-40, 0.01), pm.Normal.dist(0, 1), pm.Normal.dist(300, 5)]
    with pm.Model() as model:
        x = sp.SymmetricLomax("x")
        pm.Potential("flat", -pm.logp(sp.SymmetricLomax.dist(), x))
        logs = [np.log(w) + pm.logp(p, x) for w, p in zip([0.2, 0.3, 0.5], parts, strict=True)]
        pm.Potential("target", pm.math.logsumexp(pm.math.stack(logs)))

    # The centres, widths and masses given to the sampler are all wrong.
    centres, widths = 2 * np.arcsinh(np.array([-40.005, 0.5, 303]) / 2), [1e-3, 0.6, 0.02]
    target = Objective(model, [], model.initial_point()).bind(TargetSettings())
    modes = [
        Mode(target, centre[None], np.array([[width]]), centre[None, None])
        for centre, width in zip(centres, widths, strict=True)
    ]
    step = ModeJumpingNUTS(model.value_vars, modes=modes, model=model)
    idata = pm.sample(5000, tune=300, chains=1, step=step, model=model, **QUIET)
    draws = idata.posterior["x"].values[0]
    labels = np.digitize(draws, [-20, 100])
    np.testing.assert_allclose(np.bincount(labels) / 5000, [0.2, 0.3, 0.5], atol=0.04)
    spreads = [draws[labels == i].std() for i in range(3)]
    np.testing.assert_allclose(spreads, [0.01, 1, 5], rtol=0.1)


def test_overlapping_modes_leave_the_target_unchanged():
    with pm.Model() as model:
        pm.Normal("x")
    target = Objective(model, [], model.initial_point()).bind(TargetSettings())
    # The narrow mode's kernel may not carry the chain out of its region uncorrected.
    modes = [
        Mode(target, np.array([centre]), np.array([[width]]), np.array([[centre]]))
        for centre, width in [(0.0, 1.0), (1.5, 0.1)]
    ]
    step = ModeJumpingNUTS(model.value_vars, modes=modes, model=model)
    draws = pm.sample(6000, tune=300, chains=1, step=step, model=model, **QUIET).posterior["x"]
    assert (abs(draws - 1.5) < 0.3).mean() == pytest.approx(
        special.ndtr([-1.2, -1.8]) @ [1, -1], abs=0.015
    )


def test_a_trajectory_that_leaves_its_mode_is_rejected(monkeypatch):
    with pm.Model() as model:
        pm.Normal("x")
    objective = Objective(model, [], model.initial_point(), mode=INTERPRET_WITH_REWRITES)
    target = objective.bind(TargetSettings())
    modes = [
        Mode(target, np.array([centre]), np.array([[width]]), np.array([[centre]]))
        for centre, width in [(0.0, 1.0), (1.5, 0.01)]
    ]
    step = ModeJumpingNUTS(model.value_vars, modes=modes, model=model, draws_start=False)
    step.setup_chain(np.random.default_rng(0), 0, 1)
    # The narrow mode's kernel ends 150 of its standard deviations away, at the other's centre.
    end = RaveledVars(np.array([-150.0]), objective.layout)
    monkeypatch.setattr(step, "_jump", lambda x: (x, 1))
    monkeypatch.setattr(pm.NUTS, "astep", lambda kernel, start: (end, [{}]))
    assert step.step({"x": np.array(1.5)})[0]["x"] == 1.5


def test_label_permutations_are_one_mode():
    y = np.r_[quantiles(60) - 5, quantiles(40) + 5]
    with pm.Model() as model:
        pm.NormalMixture(
            "y", pm.Dirichlet("w", [1, 1]), pm.Normal("mu", 0, 9, shape=2), 1, observed=y
        )
    means = sample(model).posterior["mu"].mean(["chain", "draw"])
    np.testing.assert_allclose(np.sort(means), [-5, 5], atol=0.05)


def tempered_hbk(weight):
    """Return draws of the third slope from a long tempered run on the formula, in NumPy."""
    table, rng, size = load("hbk"), np.random.default_rng(0), 4000
    x, y = np.c_[np.ones(75), table[:, :3]], table[:, 3]

    def log_start(p):
        return -0.5 * (((p - [0, 0, 0, 0, -0.3]) / [1, 0.3, 0.3, 0.3, 0.2]) ** 2).sum(axis=1)

    def log_ratio(p):
        b, s = p[:, :4], p[:, 4]
        fit = np.exp(-0.25 * ((y - b @ x.T) / np.exp(s)[:, None]) ** 2).mean(axis=1)
        prior = s - 2 * np.log1p(np.exp(s)) - 2 * np.log1p(abs(b)).sum(axis=1)
        return weight * 150 * (np.log(fit) - s / 3) + prior - log_start(p)

    p = rng.normal([0, 0, 0, 0, -0.3], [1, 0.3, 0.3, 0.3, 0.2], (size, 5))
    heats, ratio = np.linspace(0, 1, 41) ** 3, log_ratio(p)
    for step, heat in zip(np.diff(heats), heats[1:], strict=True):
        keep = rng.choice(size, size, p=special.softmax(step * ratio))
        p, ratio = p[keep], ratio[keep]
        for scale in (0.2, 0.5, 1) * 5:
            new = p + scale * (rng.permutation(p) - rng.permutation(p))
            proposed = log_ratio(new)
            gain = heat * (proposed - ratio) + log_start(new) - log_start(p)
            move = gain > -rng.exponential(size=size)
            p[move], ratio[move] = new[move], proposed[move]
    return p[:, 3]


@pytest.mark.parametrize("weight", [pytest.param(None, marks=pytest.mark.slow), 0.4])
def test_hbk_matches_a_tempered_run(weight):
    model = regression(load("hbk"), weight=weight)
    idata = sample(model, 1000, refine=False)
    used = json.loads(idata.posterior.attrs["scoreprior"])["likelihoods"]["y"]["weight"]
    with np.errstate(divide="ignore"):
        expected = (tempered_hbk(used) < 0.05).mean()
    assert (idata.posterior["b"][..., 3] < 0.05).mean() == pytest.approx(expected, abs=0.1)
    if weight:
        # The two modes touch at this weight, so the record may count them as one or as two.
        assert 0.2 < expected < 0.8
