from dataclasses import replace

import numpy as np
import pandas as pd
import pymc as pm
import pytest
from distributed import LocalCluster

import pymc_scoreprior as sp
from case_studies.calibration import replicates, tables
from case_studies.calibration.__main__ import main
from case_studies.calibration.designs import DESIGNS, simulate
from case_studies.calibration.fitters import PeerFitter, RefinedFitter
from tests.support import sample


def test_the_study_fits_as_sample_does_and_as_the_oracle():
    # The study's 200 draws would leave too much Monte Carlo error in one data set's quantiles.
    design = replace(DESIGNS["leverage"], draw_count=2000)
    data = simulate("leverage", 0.45, 0, 1)
    example, rng = simulate("leverage", 0, 0, 0), np.random.default_rng(0)
    with pm.Model() as model:
        sp.Holder("y", design.build(data, False), observed=data["y"])
    expected = np.quantile(sample(model).posterior["slope"], [0.16, 0.5, 0.84])
    for fitter in (RefinedFitter(design, example), PeerFitter(design, "oracle", example)):
        actual = np.quantile(fitter.fit(data, rng)["slope"], [0.16, 0.5, 0.84])
        np.testing.assert_allclose(actual, expected, atol=0.15 * (expected[2] - expected[0]))


def test_a_dask_cluster_gives_the_same_results(tmp_path):
    options = {"n_workers": 1, "threads_per_worker": 1, "dashboard_address": None}
    with LocalCluster(**options) as cluster:
        arguments = ["--quick", "--designs", "small", "--methods", "ordinary"]
        main([*arguments, "--out", str(tmp_path), "--dask", cluster.scheduler_address])
    (stored,) = tmp_path.glob("seed-0-quick/*.csv")
    local = replicates.run_task(replicates.Task("small", "ordinary", 5), 0)
    np.testing.assert_allclose(pd.read_csv(stored)["error"], local["error"])


def test_cells_summarise_the_replicates():
    rows = pd.DataFrame({"low": [-1, -2, 1, -3], "error": [0, -1, 2, 1], "high": [1, 1, 5, 2]})
    rows = rows.assign(**dict.fromkeys([*tables.CELL, "method"], "a"))
    cell = tables.summarise_cells(rows).iloc[0]
    np.testing.assert_allclose(
        cell[["coverage", "width", "rmse", "bias"]], [75, 3.5, 1.5**0.5, 0.5]
    )
    assert cell["coverage_se"] == pytest.approx(100 * (0.75 * 0.25 / 4) ** 0.5)
