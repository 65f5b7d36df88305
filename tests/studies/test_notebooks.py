"""Run the notebooks' cells, which are plain Python, and check what they compute."""

import json
import re
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import pytest

from case_studies.eight_schools.exact import exact_posterior
from case_studies.eight_schools.priors import lomax

NOTEBOOKS = Path(__file__).parents[2] / "case_studies" / "notebooks"


def read_code_cells(path):
    cells = json.loads(path.read_text(encoding="utf-8"))["cells"]
    return [cell for cell in cells if cell["cell_type"] == "code"]


def run_notebook(name):
    namespace = {"__name__": "notebook"}
    for cell in read_code_cells(NOTEBOOKS / f"{name}.ipynb"):
        source = "".join(cell["source"])
        assert not re.search(r"case_studies|sys\.path|from models", source)
        exec(compile(source, name, "exec"), namespace)
    plt.close("all")
    assert namespace["summary"].converged
    return namespace


@pytest.mark.parametrize("path", sorted(NOTEBOOKS.glob("*.ipynb")), ids=lambda path: path.stem)
def test_stored_outputs_come_from_one_run_and_hold_pictures(path):
    cells = read_code_cells(path)
    outputs = [output for cell in cells for output in cell["outputs"]]
    assert [cell["execution_count"] for cell in cells] == list(range(1, len(cells) + 1))
    assert not any(output["output_type"] == "error" for output in outputs)
    assert any("image/png" in output.get("data", {}) for output in outputs)


def test_eight_schools_agrees_with_quadrature():
    notebook = run_notebook("eight_schools")
    effects, errors = notebook["data"].to_numpy().T
    exact = exact_posterior(effects, errors, lomax("variance", np.median(errors**2)))
    theta = notebook["result"]["posterior"]["theta"].mean(["chain", "draw"])
    # Four Monte Carlo errors, and 0.1 for the notebook's Normal prior on mu.
    np.testing.assert_array_less(
        abs(theta - exact.theta_mean), 4 * exact.theta_sd / 4000**0.5 + 0.1
    )


def test_mixtures_finds_the_two_clusters_of_old_faithful():
    notebook = run_notebook("mixtures")
    assert notebook["component_count"] == 2
    mu = notebook["result"]["posterior"]["mu"].mean(["chain", "draw"])
    # The maximum likelihood estimates, whose standard errors are 0.7 and 0.5.
    np.testing.assert_allclose(mu, [54.61, 80.09], atol=0.2)
