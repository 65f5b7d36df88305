"""What ``python -m case_studies.jeffreys --quick`` saves."""

import numpy as np
import pandas as pd
import pytest
from matplotlib.image import imread
from scipy import special, stats

from case_studies.jeffreys.__main__ import QUICK_SETTINGS, main


@pytest.fixture(scope="module")
def output_directory(tmp_path_factory):
    output_directory = tmp_path_factory.mktemp("jeffreys")
    main(["--quick", "--out", str(output_directory)])
    return output_directory


def test_quadrature_agrees_with_pm_sample(output_directory):
    check = pd.read_csv(output_directory / "check.csv")
    assert len(check) == 9
    assert (abs(check["sampled"] - check["exact"]) < 4 * check["mcse"]).all(), check.to_string()


def test_jeffreys_prior_has_its_known_error_and_coverage(output_directory):
    table = pd.read_csv(output_directory / "table.csv")
    assert len(table) == 57
    for row in table.itertuples():
        if row.problem == "Normal scale":
            # The posterior mean of sigma is a multiple of a chi variable.
            factor = special.poch(row.n / 2, -0.5) / np.sqrt(2)
            error = stats.chi(row.n, loc=-row.truth, scale=factor * row.truth)
        else:
            error = stats.norm(0, row.n**-0.5)
        # The exact standard error: squared errors are skewed, so a low mean comes with a low mcse.
        mse = error.moment(2)
        standard_error = np.sqrt((error.moment(4) - mse**2) / QUICK_SETTINGS["replicates"])
        assert row.mse_jeffreys == pytest.approx(mse, abs=4 * standard_error)
    error = np.sqrt(0.95 * 0.05 / (len(table) * QUICK_SETTINGS["replicates"]))
    assert table["coverage_jeffreys"].mean() == pytest.approx(0.95, abs=4 * error)


def test_lomax_gains_where_it_shrinks_to_the_truth(output_directory):
    table = pd.read_csv(output_directory / "table.csv").query("truth == 0")
    assert (table["mse_ratio"] + 4 * table["mse_ratio_mcse"] < 1).all()


@pytest.mark.parametrize("name", ["error", "coverage"])
def test_figures_are_not_blank(output_directory, name):
    assert imread(output_directory / f"{name}.png")[..., :3].std() > 0.05
