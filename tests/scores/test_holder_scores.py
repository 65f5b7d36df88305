"""The scores and their divergences."""

import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import integrate, optimize, stats

import pymc_scoreprior as sp
from pymc_scoreprior.graph.tensors import INTERPRET
from tests.support import load

NEWCOMB = load("newcomb")
SCORES = [
    sp.GammaScore(0),
    sp.GammaScore(0.5),
    sp.DensityPowerScore(0.5),
    sp.BregmanHolderScore(0.5, 1.2),
    sp.HolderScore(0.5, lambda z: -(z**1.5) + 0.1 * (z - 1) ** 4),
]


def compile_interpreted(inputs, outputs):
    return pytensor.function(inputs, outputs, mode=INTERPRET)


def minimise_score(score, create, data, start):
    theta = pt.dvector()
    objective = compile_interpreted([theta], score(create(theta), data))
    options = {"xatol": 1e-5, "fatol": 1e-13}
    return optimize.minimize(objective, start, method="Nelder-Mead", options=options).x


@pytest.mark.parametrize(
    ("score", "expected"),
    [
        (sp.GammaScore(0), (26.212, 10.664)),
        (sp.DensityPowerScore(0.1), (27.599, 5.393)),
        (sp.DensityPowerScore(0.5), (27.522, 4.900)),
        (sp.DensityPowerScore(1), (27.295, 4.673)),
        (sp.GammaScore(0.25), (27.636, 5.009)),
        (sp.GammaScore(0.5), (27.515, 4.822)),
        (sp.GammaScore(1), (27.246, 4.339)),
    ],
)
def test_newcomb_optimum(score, expected):
    optimum = minimise_score(score, lambda t: pm.Normal.dist(t[0], t[1]), NEWCOMB, [27, 6])
    np.testing.assert_allclose(optimum, expected, atol=6e-4)


@pytest.mark.parametrize(("gamma", "expected"), [(0, 3.059), (0.1, 0.392), (1, 0.365)])
def test_count_optimum(gamma, expected):
    counts = [0] * 23 + [1] * 7 + [2] * 3 + [91]
    optimum = minimise_score(
        sp.DensityPowerScore(gamma), lambda t: pm.Poisson.dist(t[0]), counts, [0.5]
    )
    np.testing.assert_allclose(optimum, expected, atol=6e-4)


@pytest.mark.parametrize("kappa", [1, 1.2, 1.5])
def test_regression_score_is_a_monotone_map_of_estimator_8(kappa):
    y, sigma = np.array([0.2, -1.0, 0.5, 9.0]), np.array([0.5, 1.0, 2.0, 3.0])
    power = np.array(
        [integrate.quad(lambda x, s=s: stats.norm.pdf(x, 0, s) ** 1.5, -50, 50)[0] for s in sigma]
    )
    z = stats.norm.pdf(y, 0, sigma) ** 0.5 / power
    paper = np.mean(power ** (kappa / 1.5) * (1 - 1 / kappa - z))
    ours = sp.BregmanHolderScore(0.5, kappa)(pm.Normal.dist(0, sigma), y)
    assert ours.eval(mode=INTERPRET) == pytest.approx(-((-kappa * paper) ** (1.5 / kappa)))


def test_scores_are_increasing_transforms_of_examples_2_and_3():
    q, dist = stats.norm(27, 5).pdf, pm.Normal.dist(27, 5)
    integral, mean_power = (
        integrate.quad(lambda x: q(x) ** 1.5, -50, 99)[0],
        np.sqrt(q(NEWCOMB)).mean(),
    )
    density_power, pseudospherical = integral - 3 * mean_power, -mean_power / integral ** (1 / 3)
    scores = [score(dist, NEWCOMB) for score in (sp.DensityPowerScore(0.5), sp.GammaScore(0.5))]
    expected = [0.5 * density_power, -((-pseudospherical) ** 1.5)]
    np.testing.assert_allclose(compile_interpreted([], scores)(), expected)


@pytest.fixture(scope="module")
def divergences():
    t = pt.dvector()
    p, q = pm.Normal.dist(t[0], t[1]), pm.Normal.dist(t[2], t[3])
    return compile_interpreted([t], [score.divergence(p, q) for score in SCORES])


@pytest.fixture(scope="module")
def bivariate_divergences():
    a, b = pt.tensor(shape=(2, 2)), pt.tensor(shape=(2,))
    p = pm.MvNormal.dist(b, a @ a.T)
    q = pm.MvNormal.dist(a @ np.array([1, -0.5]) + b, a @ np.array([[2, 0.5], [0.5, 1]]) @ a.T)
    return compile_interpreted([a, b], [score.divergence(p, q) for score in SCORES])


GAMMAS = np.array([score.gamma for score in SCORES])
LOCATIONS, SCALES = st.floats(-3, 3), st.floats(0.3, 3)


def test_divergence_matches_quadrature(divergences):
    p, q = stats.norm(0, 1).pdf, stats.norm(1, 2).pdf
    kl = integrate.quad(lambda x: p(x) * np.log(p(x) / q(x)), -12, 12)[0]
    power = integrate.quad(
        lambda x: 0.5 * q(x) ** 1.5 - 1.5 * p(x) * q(x) ** 0.5 + p(x) ** 1.5, -30, 30
    )[0]
    np.testing.assert_allclose(np.take(divergences([0, 1, 1, 2]), [0, 2]), [kl, power], rtol=1e-6)


@given(LOCATIONS, SCALES, LOCATIONS, SCALES)
def test_divergence_vanishes_only_at_equality(divergences, m1, s1, m2, s2):
    np.testing.assert_allclose(divergences([m1, s1, m1, s1]), 0, atol=1e-7)
    if abs(m1 - m2) + abs(s1 - s2) > 0.05:
        assert min(divergences([m1, s1, m2, s2])) > 1e-6


@given(st.floats(1e-3, 1e3), LOCATIONS)
def test_divergence_under_affine_maps(divergences, a, b):
    moved = divergences([b, a, a + b, 2 * a])
    np.testing.assert_allclose(moved * a**GAMMAS, divergences([0, 1, 1, 2]), rtol=1e-6)


@given(SCALES, SCALES, LOCATIONS, LOCATIONS)
def test_divergence_under_multivariate_affine_maps(bivariate_divergences, d1, d2, shear, b):
    moved = bivariate_divergences(np.array([[-d1, shear], [0, d2]]), [b, -b])
    base = bivariate_divergences(np.eye(2), np.zeros(2))
    np.testing.assert_allclose(moved * (d1 * d2) ** GAMMAS, base, rtol=1e-6)


@pytest.mark.parametrize(
    ("named", "phi"),
    [
        (sp.GammaScore(0.3), lambda z: -(z**1.3)),
        (sp.DensityPowerScore(0.3), lambda z: 0.3 - 1.3 * z),
        (sp.BregmanHolderScore(0.3, 1.3), lambda z: 0.3 - 1.3 * z),
    ],
)
def test_special_cases_coincide(named, phi):
    scores = [s(pm.Normal.dist(27.0, 5.0), NEWCOMB) for s in (named, sp.HolderScore(0.3, phi))]
    np.testing.assert_allclose(*compile_interpreted([], scores)(), rtol=1e-12)


def test_is_redescending_follows_theorem_5():
    assert [score.is_redescending for score in SCORES] == [False, True, False, False, True]


@pytest.mark.parametrize(
    ("create", "message"),
    [
        (lambda: sp.HolderScore(0.5, lambda z: -2 * z), r"phi\(1\) = -1"),
        (lambda: sp.HolderScore(0.5, lambda z: -z), r"phi\(z\) >="),
        (lambda: sp.HolderScore(0.5, lambda z: -(z**1.501)), r"phi\(z\) >="),
        (lambda: sp.GammaScore(-0.1), "`gamma` must be"),
        (lambda: sp.GammaScore(np.nan), "`gamma` must be"),
        (lambda: sp.BregmanHolderScore(0.5, 0.9), "`kappa` must be"),
    ],
)
def test_invalid_scores_raise(create, message):
    with pytest.raises(ValueError, match=message):
        create()


def test_scores_are_immutable_values():
    assert len({sp.GammaScore(0.5), sp.GammaScore(0.5), sp.GammaScore(1)}) == 2
    with pytest.raises(AttributeError):
        sp.GammaScore(0.5).gamma = 1
