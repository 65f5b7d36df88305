"""The robust regression notebook runs outside the checkout, and its conclusion is right."""

import json
import re
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import pytest

from tests.support import assert_matches_normal, fit_least_squares

NOTEBOOK = Path(__file__).parents[2] / "case_studies" / "notebooks" / "robust_regression.ipynb"
CELLS = [
    cell
    for cell in json.loads(NOTEBOOK.read_text(encoding="utf-8"))["cells"]
    if cell["cell_type"] == "code"
]


def test_notebook_needs_no_study_and_stores_no_warning_or_path():
    sources = "".join(line for cell in CELLS for line in cell["source"])
    assert not re.search(r"case_studies|sys\.path|\bmodels\b", sources)
    outputs = json.dumps([cell["outputs"] for cell in CELLS])
    assert "Converged: True" in outputs
    assert not re.search(r"Warning|\.py\b", outputs)


@pytest.mark.filterwarnings("ignore:FigureCanvasAgg is non-interactive", "ignore:Estimated shape")
def test_slope_is_that_of_least_squares_without_the_flagged_years(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = {"__name__": "notebook"}
    for cell in CELLS:
        exec(compile("".join(cell["source"]), NOTEBOOK.name, "exec"), names)
    plt.close("all")

    outlying_years = list(range(1963, 1971))
    assert list(names["table"].query("outlier").index) == outlying_years
    assert names["summary"].converged
    inliers = names["data"].drop(outlying_years)
    design = np.c_[np.ones(len(inliers)), inliers["year"]]
    coefficients, errors, _ = fit_least_squares(design, inliers["calls"].to_numpy())
    slope = names["idata"]["posterior"]["slope"].values
    # The year 1963 is an inlier with probability 0.15, which widens the posterior.
    assert_matches_normal(slope, coefficients[1], errors[1], sd_tolerance=0.25)
    assert "8 of the 24 rows of calls are flagged" in Path("report.html").read_text("utf-8")
