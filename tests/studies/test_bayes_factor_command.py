"""What ``python -m case_studies.bayes_factor --quick`` saves."""

import numpy as np
import pandas as pd
import pytest
from matplotlib.image import imread

from case_studies.bayes_factor.__main__ import main


@pytest.fixture(scope="module")
def output_directory(tmp_path_factory):
    output_directory = tmp_path_factory.mktemp("bayes_factor")
    main(["--quick", "--out", str(output_directory)])
    return output_directory


@pytest.mark.parametrize("term", ["first_", "second_", ""])
def test_smc_agrees_with_quadrature(output_directory, term):
    table = pd.read_csv(output_directory / "table.csv")
    assert len(table) == 2
    # Four chains estimate their own error poorly, so the bound is fixed. It is well below
    # log(2), the effect of losing the symmetric prior's factor of a half.
    np.testing.assert_allclose(table[f"{term}sampled"], table[f"{term}exact"], atol=0.3)
    assert table[f"{term}mcse"].between(0, 0.3, inclusive="neither").all()


def test_a_wide_scale_penalises_only_the_extra_parameter(output_directory):
    table = pd.read_csv(output_directory / "sensitivity.csv", index_col="scale")
    np.testing.assert_allclose(table.loc[1e4] / table.loc[1e3], [0.1, 1], rtol=0.01)


def test_figure_is_not_blank(output_directory):
    assert imread(output_directory / "sensitivity.png")[..., :3].std() > 0.05
