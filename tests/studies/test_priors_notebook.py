"""Run the notebook on drop-in priors, and compare its results with least squares."""

import json
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import pytest

from tests.support import assert_matches_normal, fit_least_squares

NOTEBOOK = Path(__file__).parents[2] / "case_studies" / "notebooks" / "priors.ipynb"


@pytest.mark.filterwarnings("ignore:FigureCanvasAgg is non-interactive")
def test_notebook_agrees_with_least_squares():
    namespace = {"__name__": "notebook"}
    for cell in json.loads(NOTEBOOK.read_text(encoding="utf-8"))["cells"]:
        if cell["cell_type"] == "code":
            exec("".join(cell["source"]), namespace)
    plt.close("all")

    assert namespace["max_rhat"] <= 1.01
    x, y = namespace["x"].to_numpy(), namespace["rows"]["log_volume"].to_numpy()
    coefficients, errors, _ = fit_least_squares(np.c_[np.ones(len(x)), x], y)
    slopes = namespace["idata"]["posterior"]["slope"].to_numpy()
    for index in range(x.shape[1]):
        assert_matches_normal(slopes[..., index], coefficients[index + 1], errors[index + 1])
    assert namespace["bayes_factor"].bf10 > 100
