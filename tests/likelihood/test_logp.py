"""The value of the pseudo-likelihood, with and without missing values and outliers."""

import cloudpickle
import numpy as np
import pandas as pd
import pymc as pm
import pytensor
import pytest
import xarray as xr
from scipy import integrate, stats

import pymc_scoreprior as sp
from pymc_scoreprior.graph.tensors import INTERPRET
from pymc_scoreprior.likelihood.default_gamma import compute_dimension_gamma
from pymc_scoreprior.likelihood.defaults import compute_default_learning_rate

Y = np.array([-9.0, -5, -3, -1, 0, 2, 4, 6, 8, 13])
COUNTS = np.array([2.0, 3, 4, 3, 2, 5, 3, 4, 1, 3])


def create_normal(mu):
    return pm.Normal.dist(mu, 6.0)


def create_poisson(mu):
    return pm.Poisson.dist(3 * mu)


def compile_model(model):
    """Return a function from the one parameter to the logp and its gradient."""
    total = model.logp()
    outputs = [total, pytensor.grad(total, model.value_vars[0])]
    function = pytensor.function(model.value_vars, outputs, mode=INTERPRET)
    return np.errstate(all="ignore")(lambda mu: np.array(function(mu)))


def compile_holder(data, create_dist=create_normal, wrap=sp.Holder, **options):
    with pm.Model() as model:
        wrap(
            "y", create_dist(pm.Flat("mu")), observed=data() if callable(data) else data, **options
        )
    return compile_model(model)


def evaluate_holder(*args, **options):
    return compile_holder(*args, **options)(1.0)


@pytest.mark.parametrize(
    ("score", "phi"),
    [
        (None, lambda z: -(z**1.5)),
        (sp.DensityPowerScore(0.5), lambda z: 0.5 - 1.5 * z),
        (sp.BregmanHolderScore(0.5, 1.2), lambda z: -((1.2 * z - 0.2) ** 1.25)),
        (sp.HolderScore(0.5, lambda z: (z - 1) ** 2 - z**1.5), lambda z: (z - 1) ** 2 - z**1.5),
    ],
)
def test_ordinary_fit_is_the_papers_score(score, phi):
    q = stats.norm(1, 6).pdf
    power = integrate.quad(lambda x: q(x) ** 1.5, -99, 99)[0]
    expected = 2**1.5 / 1.5**2 * 10 / 0.75 * np.log(-phi(np.mean(q(Y) ** 0.5) / power) * power)
    assert evaluate_holder(Y, score=score)[0] == pytest.approx(expected, rel=1e-9)


@pytest.mark.parametrize("gamma", [0, 1e-7])
@pytest.mark.parametrize(
    ("create_dist", "data"),
    [
        (create_normal, Y),
        (lambda mu: pm.StudentT.dist(4, mu=mu, sigma=5), Y),
        (create_poisson, COUNTS),
        (lambda mu: pm.Bernoulli.dist(logit_p=mu), Y > 0),
    ],
)
def test_small_gamma_gives_the_likelihood(create_dist, data, gamma):
    with pm.Model() as model:
        model.register_rv(
            pm.distributions.shape_utils.change_dist_size(create_dist(pm.Flat("mu")), 10),
            "y",
            observed=data,
        )
    # Far from each optimum, where a relative error in the gradient has a meaning.
    expected = compile_model(model)(4.0)
    np.testing.assert_allclose(
        compile_holder(data, create_dist, gamma=gamma)(4.0), expected, rtol=1e-5
    )


@pytest.mark.parametrize(
    ("create_dist", "data"),
    [
        (lambda mu, unit: pm.Normal.dist(0, mu * unit), Y),
        (lambda mu, unit: pm.Normal.dist(0, mu * unit * np.geomspace(0.01, 9, 10)), Y),
        (
            lambda mu, unit: pm.Censored.dist(pm.Normal.dist(0, mu * unit), None, 6 * unit),
            np.minimum(Y, 6),
        ),
    ],
)
def test_unit_only_adds_a_constant(create_dist, data):
    large = compile_holder(data * 1e3, lambda mu: create_dist(mu, 1e3))
    small = compile_holder(data * 1e-3, lambda mu: create_dist(mu, 1e-3))
    penalised, regular = large(1.0) - small(1.0), large(6.0) - small(6.0)
    np.testing.assert_allclose(penalised, [regular[0], 0], atol=1e-6)


@pytest.fixture(scope="module")
def clean_counts():
    return evaluate_holder(COUNTS, create_poisson)


@pytest.mark.parametrize(
    "convert",
    [
        list,
        lambda y: y.astype("int8"),
        lambda y: y.astype("float32"),
        lambda y: pd.Series(y, index=list("zyxwvutsrq")),
        lambda y: pd.Series([*y, None], dtype="Int64"),
        lambda y: pd.DataFrame(y.reshape(5, 2)).astype({0: "Float64"}),
        xr.DataArray,
        lambda y: y.reshape(2, 5).view(np.matrix),
        lambda y: [None, *y, np.nan],
        lambda y: np.ma.masked_equal([77, *y], 77),
        lambda y: lambda: pm.Data("data", y),
    ],
)
def test_logp_is_independent_of_the_container(clean_counts, convert):
    np.testing.assert_allclose(
        evaluate_holder(convert(COUNTS), create_poisson), clean_counts, rtol=1e-12
    )


def test_missing_values_in_continuous_data_are_left_out():
    np.testing.assert_allclose(
        evaluate_holder([0, np.nan, 50]), evaluate_holder([0, 50]), rtol=1e-12
    )


@pytest.mark.parametrize(
    ("create_dist", "clean", "far", "outliers"),
    [
        (create_normal, Y, 1e4, [-999, 1e200, np.inf]),
        (create_poisson, COUNTS, 5000, [-999, 1e200, 2.5]),
        (lambda mu: pm.Gamma.dist(3 * mu, 0.3), Y + 10, 1e4, [-999, 0, 1e308]),
        (lambda mu: pm.NegativeBinomial.dist(3 * mu, 9 * mu), COUNTS, 5000, [-999, 1e200]),
    ],
)
def test_logp_is_invariant_to_gross_outlier_value(create_dist, clean, far, outliers):
    expected = evaluate_holder([*clean, far], create_dist)
    assert np.isfinite(expected).all()
    for value in outliers:
        np.testing.assert_allclose(
            evaluate_holder([*clean, value], create_dist), expected, rtol=1e-9
        )


@pytest.mark.parametrize(
    ("create_dist", "create_equivalent"),
    [
        (
            lambda mu: pm.CustomDist.dist(
                mu, dist=lambda m, size: m + 6 * pm.Normal.dist(size=size)
            ),
            create_normal,
        ),
        (
            lambda mu: pm.Mixture.dist([0.4, 0.6], [create_normal(mu), create_normal(mu)]),
            create_normal,
        ),
        (
            lambda mu: pm.Truncated.dist(pm.Laplace.dist(mu, 6), -900, 900),
            lambda mu: pm.Laplace.dist(mu, 6),
        ),
        (lambda mu: pm.Censored.dist(create_normal(mu), -900, 900), create_normal),
    ],
)
def test_compound_families_inside_a_model(create_dist, create_equivalent):
    np.testing.assert_allclose(
        evaluate_holder(Y, create_dist, weight=1),
        evaluate_holder(Y, create_equivalent, weight=1),
        rtol=1e-6,
    )


def test_potential_keeps_the_parents_of_a_compound_family():
    censored = evaluate_holder(
        Y, lambda mu: pm.Censored.dist(create_normal(mu), -900, 900), sp.holder_potential, weight=1
    )
    np.testing.assert_allclose(censored, evaluate_holder(Y, weight=1), rtol=1e-6)


def test_logp_follows_set_data():
    with pm.Model() as model:
        sp.Holder("y", create_normal(pm.Flat("mu")), observed=pm.Data("data", COUNTS[:4]))
        function = model.compile_logp(mode=INTERPRET)
        pm.set_data({"data": 100 * Y})
    assert function({"mu": np.array(1.0)}) == pytest.approx(evaluate_holder(100 * Y)[0])


def test_model_survives_pickling():
    with pm.Model() as model:
        sp.Holder("y", create_normal(pm.Flat("mu")), observed=Y, gamma=0.3)
    copy = cloudpickle.loads(cloudpickle.dumps(model))
    np.testing.assert_allclose(compile_model(copy)(1.0), evaluate_holder(Y, gamma=0.3))
    assert "Holder" in model.str_repr()


@pytest.mark.parametrize("wrap", [sp.Holder, sp.holder_potential])
@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda mu: {"observed": None}, "needs data"),
        (lambda mu: {"observed": []}, "empty"),
        (lambda mu: {"observed": [np.nan, None]}, "missing"),
        (lambda mu: {"observed": ["1", "2"]}, "text"),
        (lambda mu: {"observed": pd.Series(["1", "2"])}, "text"),
        (lambda mu: {"observed": [3, 3, np.nan, 3]}, "constant"),
        (lambda mu: {"observed": Y[:, None], "dist": create_normal(mu * Y)}, "shape"),
        (lambda mu: {"dist": create_normal(mu * Y[:, None])}, "shape"),
        (lambda mu: {"dist": mu}, "already registered"),
        (lambda mu: {"dist": pm.Normal}, r"\.dist\(\)"),
        (lambda mu: {"dist": pm.Flat.dist(), "gamma": 0.5}, "Flat.*register_power_integral"),
        (lambda mu: {"gamma": -1}, "`gamma` must"),
        (lambda mu: {"weight": -1}, "`weight` must"),
        (lambda mu: {"gamma": 1, "score": sp.GammaScore(1)}, "not both"),
        (lambda mu: {"observed": pm.Minibatch(Y, batch_size=3)}, "minibatch"),
    ],
)
def test_invalid_input_raises_and_leaves_the_model_unchanged(wrap, change, message):
    with pm.Model() as model:
        mu = pm.Normal("mu")
        with pytest.raises((TypeError, ValueError, NotImplementedError), match=message):
            wrap("y", **{"dist": create_normal(mu), "observed": Y} | change(mu))
    assert list(model.named_vars) == ["mu"]


@pytest.mark.parametrize(
    ("dist", "reference"), [(pm.Normal.dist(), stats.norm), (pm.StudentT.dist(4), stats.t(4))]
)
def test_default_learning_rate_equates_sensitivity_and_variability(dist, reference):
    x = np.linspace(-200, 200, 400_001)
    q, slope = reference.pdf(x), np.gradient(reference.logpdf(x), x)
    sensitivity = np.trapezoid(q**1.5 * slope**2, x) * np.trapezoid(q**1.5, x)
    expected = sensitivity / np.trapezoid(q**2 * slope**2, x)
    assert compute_default_learning_rate(dist, 0.5, 1) == pytest.approx(expected, rel=1e-5)


def test_multivariate_defaults_match_the_sampling_variance():
    assert compute_dimension_gamma(1) == 0.5
    d, n = 20, 4000
    data = np.random.default_rng(0).normal(size=(n, d))

    def create_dist(mu):
        return pm.MvNormal.dist(mu * np.ones(d), np.eye(d))

    evaluate = compile_holder(data, create_dist)
    sensitivity = (evaluate(-0.001)[1] - evaluate(0.001)[1]) / 0.002
    # The estimate of the mean is 84% efficient, so the precision must be 84% of the ordinary one.
    assert sensitivity / (n * d) == pytest.approx(0.838, rel=0.02)
