"""The priors inside Bambi."""

import bambi as bmb
import numpy as np
import pandas as pd
import pytest
from scipy import stats

from pymc_scoreprior.priors import Lomax, ScorePrior, SymmetricLomax
from tests.priors.support import compute_symmetric_logpdf, evaluate_logp


def test_bambi_group_effect_is_non_centred():
    data = pd.DataFrame({"y": np.sin(np.arange(12)), "x": np.arange(12.0), "g": list("abc") * 4})
    priors = {
        "1|g": bmb.Prior("Normal", mu=0, sigma=bmb.Prior("Lomax", dist=Lomax, scale=1)),
        "x": bmb.Prior("SymmetricLomax", dist=SymmetricLomax, scale=2),
    }
    model = bmb.Model("y ~ x + (1|g)", data, priors=priors)
    model.build()
    free = {rv.name: rv.owner.op for rv in model.backend.model.free_RVs}
    assert "1|g_offset" in free
    assert isinstance(free["1|g_sigma"], Lomax.rv_type)
    assert isinstance(free["x"], SymmetricLomax.rv_type)


def test_bambi_forwards_the_parameters():
    data = pd.DataFrame({"y": np.sin(np.arange(12)), "x": np.arange(12.0), "g": list("abc") * 4})
    priors = {
        "Intercept": bmb.Prior("SymmetricLomax", dist=SymmetricLomax, mu=1, scale=2),
        "g": bmb.Prior("SymmetricLomax", dist=SymmetricLomax, mu=np.array([1.0, 2.0])),
        "x": bmb.Prior("ScorePrior", dist=ScorePrior, convex=lambda v: v**2, scale=2),
        "sigma": bmb.Prior("Lomax", dist=Lomax, scale=3, alpha=2),
    }
    model = bmb.Model("y ~ x + g", data, priors=priors, center_predictors=False)
    model.build()
    expected = {
        "Intercept": compute_symmetric_logpdf(0.5, 1, 2),
        "g": compute_symmetric_logpdf(0.5, np.array([1, 2])),
        "x": stats.beta.logpdf(0.5, 1, 3, scale=4),
        "sigma": stats.lomax.logpdf(0.5, 2, scale=3),
    }
    for name, logp in expected.items():
        assert evaluate_logp(model.backend.model[name], 0.5) == pytest.approx(logp)
    assert "SymmetricLomax" in str(model)
