"""What ``python -m case_studies.eight_schools --quick`` prints and saves."""

import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest
import xarray as xr
from matplotlib.image import imread

from case_studies.eight_schools.priors import PRIORS


@pytest.fixture(scope="module")
def output_directory(tmp_path_factory):
    return tmp_path_factory.mktemp("study") / "not" / "yet" / "there"


@pytest.fixture(scope="module", autouse=True)
def printed(output_directory):
    command = [sys.executable, "-m", "case_studies.eight_schools", "--quick"]
    run = subprocess.run(
        [*command, "--out", output_directory],
        cwd=Path(__file__).parents[2],
        capture_output=True,
        encoding="utf-8",
    )
    assert run.returncode == 0, run.stderr
    return run.stdout


def test_prints_progress_the_table_and_the_warning_about_scale(printed):
    for text in ["[1/5]", "[5/5]", "sampled", "mcse", "exact", "Scale 1 is a strong prior"]:
        assert text in printed


def test_sampled_values_agree_with_exact_ones(output_directory):
    table = pd.read_csv(output_directory / "table.csv")
    assert len(table) == 30
    assert (abs(table["sampled"] - table["exact"]) < 4 * table["mcse"]).all(), table.to_string()


@pytest.mark.parametrize("prior", PRIORS, ids=lambda prior: prior.key)
def test_saved_draws_give_the_table_and_have_no_divergences(output_directory, prior):
    table = pd.read_csv(output_directory / "table.csv", index_col=["prior", "quantity"])
    with xr.open_datatree(output_directory / f"draws_{prior.key}.nc") as draws:
        school_a = float(draws["posterior"]["theta"].sel(school="A").mean())
        assert not draws["sample_stats"]["diverging"].any()
    assert school_a == pytest.approx(table.loc[(prior.label, "school A mean"), "sampled"])


def test_a_wider_scale_pools_less(output_directory):
    table = pd.read_csv(output_directory / "sensitivity.csv", index_col="scale")
    assert table.loc[1, "tau2 50%"] == pytest.approx(0.935, abs=5e-4)
    assert (table["school A mean"].diff().dropna() > 0).all()


@pytest.mark.parametrize("name", ["variance", "forest", "sensitivity"])
def test_figures_are_not_blank(output_directory, name):
    assert imread(output_directory / f"{name}.png")[..., :3].std() > 0.05
