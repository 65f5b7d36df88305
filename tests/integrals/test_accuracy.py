"""Every power integral against SciPy or mpmath, in value and gradient.

Every case runs uncompiled, and a sample on each backend. Set ``COMPILE_EVERY_CASE=1`` to run
every case on each backend, which takes many minutes.
"""

import os
from functools import cache

import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt
import pytest
from scipy import stats

from pymc_scoreprior.graph.tensors import INTERPRET
from pymc_scoreprior.integrals import build_log_power_integral
from tests.integrals.all_cases import CASES, CLOSED, NUMERICAL

GAMMA = 0.5
TOLERANCE = 1e-6
# The differences that give the reference gradient resolve no smaller change in the log
# integral for a change in a parameter of its own size.
RESOLUTION = 1e-9
BACKENDS = {"numba": "NUMBA", "JAX": "JAX"}
BY_NAME = {case.name: case for case in CASES}
# Between them, these use each kind of special function that the closed forms and tables need.
SAMPLE = ["Gamma", "TruncatedNormal [lower bound]", "VonMises", "MvNormal", "Poisson"]
if os.environ.get("COMPILE_EVERY_CASE"):
    COMPILED_GROUPS = [CLOSED, *([case] for case in NUMERICAL)]
else:
    COMPILED_GROUPS = [[BY_NAME[name] for name in SAMPLE]]


def parametrize_cases(cases):
    return pytest.mark.parametrize("case", cases, ids=[case.name for case in cases])


def build_case(case, gamma):
    params = [pt.dscalar() for _ in case.points[0]]
    return params, build_log_power_integral(case.dist(*params), gamma)


def get_parameter_scale(x):
    """Return the scale on which a parameter can move; it may be a probability."""
    return min(x, 1 - x) if 0 < x < 1 else abs(x) or 1.0


def differentiate_reference(case, point, index):
    """Return Richardson's central difference, with a step small enough for it to converge."""

    def compute_difference(step):
        up, down = list(point), list(point)
        up[index] += step
        down[index] -= step
        rise = case.reference(GAMMA, *up) - case.reference(GAMMA, *down)
        return float(rise) / (up[index] - down[index])

    size = get_parameter_scale(point[index])
    for step in size * np.array([1e-3, 1e-4, 1e-5, 1e-6]):
        fine, coarse = compute_difference(step), compute_difference(2 * step)
        if abs(fine - coarse) <= 1e-4 * abs(fine) + RESOLUTION / size:
            return fine + (fine - coarse) / 3
    pytest.fail(f"The reference has no derivative in parameter {index} at {point}.")


@cache
def compute_reference(name, point):
    case = BY_NAME[name]
    value = float(case.reference(GAMMA, *point))
    indices = range(len(point)) if np.isfinite(value) else ()
    return value, [differentiate_reference(case, point, index) for index in indices]


def evaluate_cases(cases, mode):
    """Return each case's value and gradient at its points, from one compiled function."""
    inputs, outputs = [], []
    for case in cases:
        params, value = build_case(case, GAMMA)
        inputs += params
        outputs += [value, *pt.grad(value, params, disconnected_inputs="ignore")]
    function = pytensor.function(inputs, outputs, mode=mode, on_unused_input="ignore")

    results = {case.name: {} for case in cases}
    for row in range(max(len(case.points) for case in cases)):
        points = [case.points[row % len(case.points)] for case in cases]
        with np.errstate(all="ignore"):
            numbers = map(float, function(*np.concatenate(points, dtype=float)))
        for case, point in zip(cases, points, strict=True):
            results[case.name][point] = next(numbers), [next(numbers) for _ in point]
    return results


def assert_value_and_gradient(case, results):
    for point, (value, gradient) in results[case.name].items():
        expected_value, expected_gradient = compute_reference(case.name, point)
        # An absolute error in the log is a relative error in the integral.
        assert value == pytest.approx(expected_value, abs=TOLERANCE * GAMMA), (case.name, point)
        assert np.isfinite(gradient).all(), (case.name, point)
        for index, slope in enumerate(expected_gradient):
            floor = RESOLUTION / get_parameter_scale(point[index])
            if slope == 0:
                # No error is relative to 0, as for a location: take the size of the gradient.
                floor = max(floor, RESOLUTION * np.abs(expected_gradient).max())
            expected = pytest.approx(slope, rel=TOLERANCE, abs=floor)
            assert gradient[index] == expected, (case.name, point, index)


@parametrize_cases(CASES)
def test_interpreted_value_and_gradient(case):
    assert_value_and_gradient(case, evaluate_cases([case], INTERPRET))


@pytest.mark.parametrize("group", COMPILED_GROUPS, ids=lambda group: group[0].name)
@pytest.mark.parametrize("backend", BACKENDS)
def test_compiled_value_and_gradient(backend, group):
    results = evaluate_cases(group, BACKENDS[backend])
    for case in group:
        assert_value_and_gradient(case, results)


def test_case_names_are_unique():
    assert len(BY_NAME) == len(CASES)


@parametrize_cases(CLOSED)
@pytest.mark.parametrize("gamma", [1e-6, 1.0])
def test_closed_form_at_extreme_gamma(gamma, case):
    """The score divides the log integral by gamma, so the error must shrink with it."""
    params, value = build_case(case, gamma)
    function = pytensor.function(params, value, mode=INTERPRET, on_unused_input="ignore")
    for point in case.points:
        with np.errstate(all="ignore"):
            actual = float(function(*point))
        assert actual == pytest.approx(case.reference(gamma, *point), abs=TOLERANCE * gamma), point


def test_narrow_constants_lose_no_precision():
    dist = pm.StudentT.dist(np.int8(127), mu=0, sigma=np.float32(0.5))
    expected_value = stats.t(127, 0, 0.5).expect(lambda x: stats.t.pdf(x, 127, 0, 0.5) ** GAMMA)
    assert build_log_power_integral(dist, GAMMA).eval(mode=INTERPRET) == pytest.approx(
        np.log(expected_value), abs=1e-10
    )


def test_a_shared_term_is_not_expanded():
    dist = pm.Normal.dist(np.zeros(1000), 2.0)
    assert build_log_power_integral(dist, GAMMA).eval(mode=INTERPRET).size == 1


@pytest.mark.parametrize(
    ("family", "batch"),
    [
        (lambda x: pm.VonMises.dist(0, x), [[0.5, 2.0], [40.0, 9.0]]),
        (lambda x: pm.Wald.dist(mu=x, lam=2), [[0.5, 2.0], [40.0, 9.0]]),
        (pm.Dirichlet.dist, [[0.5, 2.0, 3.0], [0.1, 9.0, 1.0]]),
        (pm.Categorical.dist, [[0.5, 0.2, 0.3], [0.1, 0.9, 0.0]]),
        (lambda x: pm.MvNormal.dist([0, 1], x), [np.eye(2), [[2, 1], [1, 3]]]),
        (lambda x: pm.MvStudentT.dist(x, mu=[0, 1], scale=np.eye(2)), [3.0, 50.0, 1.0]),
    ],
)
def test_a_batch_matches_its_elements(family, batch):
    def evaluate_family(x):
        return build_log_power_integral(family(np.array(x)), GAMMA).eval(mode=INTERPRET)

    np.testing.assert_allclose(
        evaluate_family(batch), [evaluate_family(x) for x in batch], rtol=1e-12
    )
