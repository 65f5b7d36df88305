"""Each correction that `Calibrator.estimate_rate` makes to the ratio of the two traces."""

from functools import partial

import numpy as np
import pytest

from pymc_scoreprior.estimation.compilation import compile_flat_function
from pymc_scoreprior.graph.tensors import INTERPRET_WITH_REWRITES
from pymc_scoreprior.inference.calibration import Calibrator, Probes, _Traces
from pymc_scoreprior.likelihood.discovery import find_likelihoods
from tests.support import location_scale, quantiles

# The learning rate of a Normal mean at gamma 0.5: 2**1.5 / 1.5**2.
CLEAN_RATE = 1.257079


@pytest.fixture(scope="module")
def calibrator():
    model = location_scale(quantiles(12))
    likelihood = find_likelihoods(model)[0].substitute_value_vars(model)
    compile_function = partial(
        compile_flat_function, model, model.initial_point(), mode=INTERPRET_WITH_REWRITES
    )
    return Calibrator(likelihood, compile_function, np.random.default_rng(0))


@pytest.mark.parametrize(
    ("traces", "expected"),
    [
        (_Traces(2, 1, 1, 1), CLEAN_RATE),
        (_Traces(2, 1, 0.8, 1), 0.8 * CLEAN_RATE),
        (_Traces(2, 1, 1, 4), CLEAN_RATE / 4),
        # Three parameters raise the ratio by 3/12, and four prior rows of 16 shrink its log.
        (_Traces(3, 30, 1, 1), (0.1 * 1.25) ** 0.75 * CLEAN_RATE**0.25),
    ],
    ids=["tidier than the model", "outliers", "active penalty", "small sample"],
)
def test_rate_follows_the_documented_rules(calibrator, monkeypatch, traces, expected):
    monkeypatch.setattr(calibrator, "_compute_traces", lambda *_: traces)
    probes = Probes(np.zeros((1, 2)), np.ones((1, 2)))
    assert calibrator.estimate_rate(probes, 1.0) == pytest.approx(expected, rel=1e-5)
