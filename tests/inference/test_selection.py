"""The rule that chooses among candidates whose evidence has Monte Carlo error."""

from types import SimpleNamespace

import numpy as np
import pytest

from pymc_scoreprior.inference import selection
from pymc_scoreprior.inference.modes import Mode


@pytest.mark.parametrize(
    ("evidence", "expected_count"),
    [([0, -9, 3], 0), ([0, 50, 53], 1), ([0, 50, 55], 4)],
    ids=["level with no outliers", "level with fewer", "clearly higher"],
)
def test_more_outliers_need_a_margin_of_evidence(monkeypatch, evidence, expected_count):
    # With 100 parameters, the margin is 4 nats.
    target = SimpleNamespace(objective=SimpleNamespace(is_dense=False))
    mode = Mode(target, np.zeros(100), np.ones(100), np.zeros((1, 100)))
    candidates = [
        selection.Candidate(
            "", {"y": SimpleNamespace(is_outlier=np.ones(count, bool))}, mode, value
        )
        for count, value in zip([0, 1, 4], np.array(evidence, float), strict=True)
    ]
    monkeypatch.setattr(selection, "estimate_log_mass", lambda mode: mode)
    monkeypatch.setattr(selection, "_compute_evidence", lambda each, *_, **__: each.scores)
    ((selected, _),) = selection.select_candidates(candidates, {})
    assert selected.outlier_count == expected_count
