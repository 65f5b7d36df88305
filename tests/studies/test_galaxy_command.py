"""What ``python -m case_studies.galaxy --quick`` saves."""

import numpy as np
import pandas as pd
import pytest
from matplotlib.image import imread

from case_studies.galaxy.__main__ import main
from case_studies.galaxy.data import ERRORS, load_velocities
from models.mixture import density
from tests.models.mixture_gibbs import run_gibbs_sampler


@pytest.fixture(scope="module")
def output_directory(tmp_path_factory):
    directory = tmp_path_factory.mktemp("study")
    main(["--quick", "--out", str(directory)])
    return directory


def test_the_simulated_parameters_are_recovered(output_directory):
    table = pd.read_csv(output_directory / "recovery.csv")
    width = table["97.5%"] - table["2.5%"]
    # An interval spans four standard deviations.
    assert (abs(table["median"] - table["truth"]) < width).all()
    assert (width < 0.6).all()
    assert pd.read_csv(output_directory / "choices.csv")["one fewer"].item() == 0


def test_the_criteria_match_those_of_a_gibbs_sampler(output_directory):
    row, y = pd.read_csv(output_directory / "criteria.csv", index_col=0).loc[3], load_velocities()
    draws = run_gibbs_sampler(y, 3, 0.0, 6000, np.random.default_rng(0), start=[10, 21, 33])
    densities = density(draws, y).to_numpy()[0]
    dic = (2 * np.log(densities.mean(axis=0)) - 4 * np.log(densities).mean(axis=0)).sum()
    loo = -np.log((1 / densities).mean(axis=0)).sum()
    # The reference has nine times the draws; five errors allow for its own.
    assert row["DIC"] == pytest.approx(dic, abs=5 * row["DIC mcse"])
    assert row["LOO"] == pytest.approx(loo, abs=5 * row["LOO mcse"])


def test_a_tiny_prior_scale_favours_fewer_components(output_directory):
    table = pd.read_csv(output_directory / "sensitivity.csv", index_col=[0, 1])["probability"]
    assert table["centre 0, scale 0.001", 2] > 0.9
    assert table["default", 3] > 0.9


def test_only_the_ordinary_fit_follows_the_planted_errors(output_directory):
    table = pd.read_csv(output_directory / "contamination.csv", index_col=[0, 1, 2])["above 40"]
    assert table["ordinary", 3, "contaminated"] > len(ERRORS) / 82 / 2
    assert table["robust", 3, "contaminated"] < 1 / 82
    outliers = pd.read_csv(output_directory / "outliers.csv", index_col=0)
    assert list(outliers.query("outlier").index) == list(ERRORS)


@pytest.mark.parametrize("name", ["recovery", "criteria", "densities", "contamination"])
def test_the_figure_is_not_blank(output_directory, name):
    assert imread(output_directory / f"{name}.png")[..., :3].std() > 0.05
