"""`Holder` under PyMC's and pymc-extras' model transforms, and PyMC's other consumers of a logp."""

import itertools

import numpy as np
import pymc as pm
import pytest
from pymc.exceptions import ImputationWarning
from pymc.model.transform.optimization import freeze_dims_and_data, freeze_model
from pymc.smc.kernels import IMH
from pymc_extras import marginalize
from scipy import special, stats

import pymc_scoreprior as sp
from pymc_scoreprior.likelihood.discovery import find_likelihoods, restore_learning_rates

Y = np.array([0.3, -1.1, 0.8, 0.1, 2.4, 1.9])
WRAPPERS = pytest.mark.parametrize("wrap", [sp.Holder, sp.holder_potential])
POINT = {"mu": np.array(0.2)}


def build_model(wrap, **options):
    with pm.Model() as model:
        wrap("y", pm.Normal.dist(pm.Normal("mu"), 1), observed=Y, **options)
    return model


def compile_data_logp(model):
    return model.compile_fn(
        model.datalogp, inputs=model.value_vars, mode="FAST_COMPILE", on_unused_input="ignore"
    )


def compute_gamma_score_logp(mu, gamma):
    integral = (2 * np.pi) ** (-gamma / 2) / np.sqrt(1 + gamma)
    z = np.mean(stats.norm.pdf(Y, mu) ** gamma) / integral
    return len(Y) / (gamma * (1 + gamma)) * np.log(z ** (1 + gamma) * integral)


@WRAPPERS
@pytest.mark.parametrize("copy", [pm.Model.copy, freeze_model])
def test_copy_has_an_independent_learning_rate(wrap, copy):
    model = build_model(wrap, weight=1)
    duplicate = copy(model)
    original_logp, duplicate_logp = compile_data_logp(model), compile_data_logp(duplicate)
    expected = compute_gamma_score_logp(0.2, 0.5)
    likelihoods = find_likelihoods(duplicate)
    with restore_learning_rates(likelihoods):
        likelihoods[0].learning_rate.set_value(0.25)
        assert duplicate_logp(POINT) == pytest.approx(0.25 * expected)
        assert original_logp(POINT) == pytest.approx(expected)
    assert duplicate_logp(POINT) == pytest.approx(expected)


@WRAPPERS
def test_frozen_learning_rate_counts_as_given(wrap):
    (likelihood,) = find_likelihoods(freeze_dims_and_data(build_model(wrap)))
    assert likelihood.is_learning_rate_fixed
    assert likelihood.learning_rate.get_value() == pytest.approx(2**1.5 / 1.5**2)


@pytest.mark.parametrize(
    "options", [{}, {"gamma": 0.5}, {"weight": 1}, {"score": sp.GammaScore(0.5)}], ids=str
)
def test_has_default_settings_only_without_arguments(options):
    with pm.Model() as ordinary:
        pm.Normal("y", pm.Normal("mu"), observed=Y)
    models = [build_model(wrap, **options) for wrap in (sp.Holder, sp.holder_potential)]
    for model in [*models, sp.robustify(ordinary, **options)]:
        assert find_likelihoods(model.copy())[0].has_default_settings == (not options)


def has_marginal_logp():
    """Return whether pymc-extras can build a marginal logp. Release 0.12 fails on PyTensor 3.4."""
    with pm.Model() as model:
        pm.Normal("y", pm.Bernoulli("z", 0.5), observed=Y)
    try:
        marginalize(model, ["z"]).logp()
    except AttributeError:
        return False
    return True


REQUIRES_MARGINAL_LOGP = pytest.mark.skipif(
    not has_marginal_logp(), reason="this pymc-extras cannot marginalise an ordinary model"
)


def test_ops_are_equal_only_with_equal_scores():
    scores = [sp.GammaScore(0.5), sp.GammaScore(0.5), sp.GammaScore(0.2), sp.DensityPowerScore(0.5)]
    first, same, *others = (build_model(sp.Holder, score=s, weight=1)["y"].owner.op for s in scores)
    assert first == same
    assert hash(first) == hash(same)
    assert first not in others


@REQUIRES_MARGINAL_LOGP
@pytest.mark.filterwarnings("ignore:The `mode` argument of `scan`:FutureWarning")
def test_marginalised_models_keep_their_own_gamma():
    models = {}
    for gamma in (0.5, 0.2):
        with pm.Model() as model:
            mu = 0.5 * pm.Bernoulli("z", 0.5)
            sp.Holder("y", pm.Normal.dist(mu, 1), observed=Y, gamma=gamma, weight=1)
        models[gamma] = marginalize(model, ["z"])
    for gamma, model in models.items():
        terms = [compute_gamma_score_logp(mu, gamma) for mu in (0, 0.5)]
        assert compile_data_logp(model)({}) == pytest.approx(special.logsumexp(terms, b=0.5))


def build_row_mixture(gamma):
    with pm.Model() as model:
        mu = 2.0 * pm.Bernoulli("z", 0.3, shape=len(Y))
        sp.Holder("y", pm.Normal.dist(mu, 1), observed=Y, gamma=gamma)
    return model


@REQUIRES_MARGINAL_LOGP
def test_marginalising_each_row_matches_enumeration_at_gamma_zero():
    z = np.array(list(itertools.product([0, 1], repeat=len(Y))))
    joint = (stats.bernoulli.logpmf(z, 0.3) + stats.norm.logpdf(Y, 2 * z)).sum(axis=1)
    logp = compile_data_logp(marginalize(build_row_mixture(0), ["z"]))
    assert logp({}) == pytest.approx(special.logsumexp(joint))


def test_marginalising_each_row_raises_at_positive_gamma():
    with pytest.raises(NotImplementedError, match=r"[Cc]annot (be )?marginalize"):
        marginalize(build_row_mixture(0.5), ["z"])


@WRAPPERS
@pytest.mark.parametrize("name", ["shift", "mean"])
def test_do_on_a_deterministic_reaches_the_likelihood(wrap, name):
    with pm.Model() as model:
        shift = pm.Deterministic("shift", 2 * pm.Data("x", 3.0))
        mean = pm.Deterministic("mean", pm.Normal("mu") + shift)
        wrap("y", pm.Normal.dist(mean, 1), observed=Y, weight=1)
    intervened = pm.do(model, {name: 0.5})
    expected = compute_gamma_score_logp({"shift": 0.7, "mean": 0.5}[name], 0.5)
    assert compile_data_logp(intervened)(POINT) == pytest.approx(expected)
    likelihood = find_likelihoods(intervened)[0].substitute_value_vars(intervened)
    logp = likelihood.build_pseudo_likelihood().penalised_logp
    value = logp.eval(
        {intervened.value_vars[0]: 0.2}, mode="FAST_COMPILE", on_unused_input="ignore"
    )
    assert value == pytest.approx(expected)


@WRAPPERS
def test_smc_warns_although_the_logp_graph_is_cached(wrap):
    model = freeze_model(build_model(wrap))
    compile_data_logp(model)
    with pytest.warns(UserWarning, match="not a marginal likelihood"):
        IMH(model=model, compile_kwargs={"mode": "FAST_COMPILE"})


@pytest.mark.parametrize(
    ("family", "arguments"),
    [
        (pm.ZeroInflatedPoisson, lambda mu: (0.8, 10 * mu)),
        (pm.Truncated, lambda mu: (pm.Poisson.dist(10 * mu), 0, 6)),
    ],
)
def test_robustify_leaves_out_missing_values_of_compound_families(family, arguments):
    counts = np.ma.masked_less([0, 2, -1, 3, 1, 0, 2], 0)
    with pm.Model(coords={"row": list("abcdefg")}) as model:
        parameters = arguments(pm.Normal("mu", 1))
        with pytest.warns(ImputationWarning):
            family("y", *parameters, observed=counts, dims="row")
    with pm.Model() as expected:
        complete = counts.compressed()
        sp.Holder("y", family.dist(*arguments(pm.Normal("mu", 1))), observed=complete)
    robust = sp.robustify(model)
    assert compile_data_logp(robust)(POINT) == pytest.approx(compile_data_logp(expected)(POINT))
    assert tuple(robust.named_vars_to_dims["y"]) == ("row",)
    assert "y_unobserved" in model.named_vars

    with model:
        pm.Normal("z", model["y"], observed=np.arange(7.0))
    with pytest.raises(NotImplementedError, match=r"\['z'\] depend on the imputed values"):
        sp.robustify(model)
