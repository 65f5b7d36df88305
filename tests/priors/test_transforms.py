"""The symmetric prior's transforms are exact changes of variable."""

import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import integrate, stats

from pymc_scoreprior.priors import LogisticTransform, SinhTransform, SymmetricLomax
from tests.priors.support import UNCOMPILED, evaluate_tensor

TRANSFORMS = pytest.mark.parametrize("transform", [SinhTransform(), LogisticTransform()], ids=str)


def compute_transformed_logp(z, *params, **kwargs):
    """The log density that a sampler sees, and its gradient."""
    with pm.Model() as model:
        SymmetricLomax("x", *params, shape=len(z), **kwargs)
    [value] = model.value_vars
    [logp] = model.logp(sum=False)
    return pytensor.function([value], [logp, pt.grad(logp.sum(), value)], mode=UNCOMPILED)(z)


@TRANSFORMS
def test_round_trip_and_jacobian(transform):
    x, scale, alpha = pt.dscalars(3)
    with pm.Model() as model:
        rv = SymmetricLomax("x", 0, scale, alpha, default_transform=transform)
    transform, inputs = model.rvs_to_transforms[rv], rv.owner.inputs
    z = transform.forward(x, *inputs)
    back = transform.backward(z, *inputs)
    outputs = [back, pt.log(pt.grad(back, z)), transform.log_jac_det(z, *inputs)]
    function = pytensor.function([x, scale, alpha], outputs, UNCOMPILED, on_unused_input="ignore")

    @settings(derandomize=True, deadline=None, database=None, max_examples=100)
    @given(st.sampled_from([-1, 0, 1]), st.floats(-100, 100), st.floats(-6, 6), st.floats(0.2, 20))
    def check_example(sign, log_x, log_scale, alpha):
        back, log_slope, log_jacobian = function(sign * 10**log_x, 10**log_scale, alpha)
        np.testing.assert_allclose(back, sign * 10**log_x, rtol=1e-12)
        np.testing.assert_allclose(log_jacobian, log_slope, atol=1e-10)

    check_example()


@pytest.mark.parametrize("params", [(0, 1, 1), (-3, 20, 0.5), (1, 0.1, 4)])
def test_logistic_transform_is_exact(params):
    z = np.array([-100, -3, -0.1, 0, 0.1, 3, 100])
    logp, gradient = compute_transformed_logp(z, *params, default_transform=LogisticTransform())
    np.testing.assert_allclose(logp, stats.logistic.logpdf(z), rtol=1e-12)
    np.testing.assert_allclose(gradient, -np.tanh(z / 2), atol=1e-12)


def test_default_transform_keeps_the_mass_and_ignores_the_unit():
    z = np.linspace(-120, 120, 48_001)
    logp, gradient = compute_transformed_logp(z)
    assert integrate.simpson(np.exp(logp), x=z) == pytest.approx(1, rel=1e-8)
    assert np.isfinite(gradient).all()
    np.testing.assert_allclose(compute_transformed_logp(z, 5e3, 1e3)[0], logp, rtol=1e-10)


@TRANSFORMS
def test_initial_value_round_trips(transform):
    with pm.Model() as model:
        rv = SymmetricLomax("x", 5, 2, initval=27_000.0, default_transform=transform)
    [z] = model.initial_point().values()
    transform = model.rvs_to_transforms[rv]
    assert evaluate_tensor(transform.backward(pt.constant(z), *rv.owner.inputs)) == pytest.approx(
        27_000
    )


@pytest.mark.parametrize("width", [0, -1, np.inf, np.nan])
def test_width_is_checked(width):
    with pytest.raises(ValueError, match="width must be positive"):
        SinhTransform(width)


@TRANSFORMS
def test_other_distributions_raise(transform):
    with pm.Model(), pytest.raises(TypeError, match="needs a SymmetricLomax"):
        # A StudentT has as many parameters as a SymmetricLomax.
        pm.StudentT("x", 3, default_transform=transform)
