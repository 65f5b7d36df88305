"""Every distribution of PyMC has a correct power integral, or raises an error that names it."""

import re

import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt
import pytest
from scipy import integrate

from pymc_scoreprior.graph.tensors import INTERPRET
from pymc_scoreprior.integrals import build_log_power_integral
from tests.integrals.all_cases import CASES, get_exported_name
from tests.integrals.other_families import ALIASES, OTHERS, UNSUPPORTED

GAMMA = 0.3
NOT_FAMILIES = {"Continuous", "Discrete", "Distribution", "SymbolicRandomVariable"}
# It adds variables to a model, and has no `.dist()`.
NOT_FAMILIES |= {"WishartBartlett"}
# PyMC has deprecated this name for `CustomDist`.
NOT_FAMILIES |= {"DensityDist"}


def test_every_export_is_accounted_for():
    known = {*map(get_exported_name, CASES), *ALIASES, *OTHERS, *UNSUPPORTED, *NOT_FAMILIES}
    assert set(pm.distributions.__all__) - known == set()


@pytest.mark.parametrize(("alias", "name"), ALIASES.items())
def test_alias_is_the_same_class(alias, name):
    assert getattr(pm, alias) is getattr(pm, name)


@pytest.mark.parametrize("name", OTHERS)
def test_integral_is_that_of_the_logp(name):
    dist = OTHERS[name]()
    x = pt.vector(dtype=dist.dtype)
    power = pytensor.function([x], pt.exp((1 + GAMMA) * pm.logp(dist, x)), mode=INTERPRET)
    with np.errstate(all="ignore"):
        if dist.dtype.startswith("float"):
            expected = integrate.quad(lambda x: power([x])[0], 0, np.inf, epsabs=1e-10)[0]
        else:
            expected = power(np.arange(100, dtype=dist.dtype)).sum()
        actual = build_log_power_integral(dist, GAMMA).eval(mode=INTERPRET)
    assert np.exp(actual) == pytest.approx(expected, rel=1e-6)


# `pm.Simulator.dist` calls its Op in two ways that PyTensor has deprecated.
@pytest.mark.filterwarnings("ignore:RandomVariable Ops will stop hiding:DeprecationWarning")
@pytest.mark.filterwarnings("ignore:Calling a RandomVariable without:DeprecationWarning")
@pytest.mark.parametrize("name", UNSUPPORTED)
def test_unsupported_error_names_the_family_and_the_remedy(name):
    dist = UNSUPPORTED[name]()
    with pytest.raises(NotImplementedError, match="register_power_integral") as error:
        build_log_power_integral(dist, GAMMA)
    # An OrderedMultinomial is a plain Multinomial, with nothing in its graph to tell them apart.
    assert re.match(r"No power integral for (\w+)", str(error.value))[1] == name.removeprefix(
        "Ordered"
    )
