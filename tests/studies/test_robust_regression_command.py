"""What the study saves for the schools, and its references."""

import numpy as np
import pandas as pd
import pytest
from matplotlib.image import imread
from scipy.optimize import minimize

from case_studies.eight_schools.exact import exact_posterior
from case_studies.robust_regression.__main__ import main
from case_studies.robust_regression.problems import load_calls, load_vans
from case_studies.robust_regression.schools import PRIOR, corrupted
from models.eight_schools import SCHOOLS


@pytest.fixture(scope="module")
def output_directory(tmp_path_factory):
    output_directory = tmp_path_factory.mktemp("study")
    main(["--quick", "--out", str(output_directory), "--only", "schools"])
    return output_directory


def read_table(output_directory, name):
    return pd.read_csv(output_directory / f"{name}.csv", index_col=0)


def test_the_corrupted_school_and_no_other_is_flagged(output_directory):
    assert list(read_table(output_directory, "schools_outliers").query("outlier").index) == ["A"]


def test_the_robust_fit_of_corrupted_schools_is_that_of_the_other_seven(output_directory):
    table, errors = read_table(output_directory, "schools"), SCHOOLS["standard_error"]
    seven = exact_posterior(SCHOOLS["effect"][1:], errors[1:], PRIOR)
    # The tolerance is about 4 Monte Carlo errors of a median from the quick run's draws.
    robust = table.loc["robust, corrupted data"]
    assert robust["mu"] == pytest.approx(seven.mu_mean, abs=1.5)
    assert robust["tau"] == pytest.approx(seven.tau2_quantile(0.5) ** 0.5, abs=1.5)
    inflated = exact_posterior(corrupted(), errors, PRIOR).tau2_quantile(0.5) ** 0.5
    assert table.loc["ordinary, corrupted data", "tau"] == pytest.approx(inflated, rel=0.1)


def test_the_reference_for_the_calls_leaves_out_the_eight_years():
    problem = load_calls()
    kept = ~problem.x.between(63, 70)
    expected = np.polyfit(problem.x[kept], problem.y[kept], 1)[::-1]
    np.testing.assert_allclose(problem.fit_reference(), expected)


def test_the_reference_for_the_vans_fits_the_true_counts():
    problem = load_vans()
    x, y = problem.x, problem.trusted
    optimum = minimize(lambda b: np.mean(np.exp(b[0] + b[1] * x) - y * (b[0] + b[1] * x)), [2, 0])
    np.testing.assert_allclose(problem.fit_reference(), optimum.x, atol=1e-5)
    assert list(x.index[problem.y != y]) == [f"{year}-12" for year in range(1977, 1985)]


def test_the_figure_is_not_blank(output_directory):
    assert imread(output_directory / "schools.png")[..., :3].std() > 0.05
