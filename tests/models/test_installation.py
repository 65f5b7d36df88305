"""The ready models have two import paths, and one copy of their source."""

import importlib

import pytest


@pytest.mark.parametrize("name", ["eight_schools", "mixture", "regression", "varying_slopes"])
def test_both_import_paths_load_one_file(name):
    installed = importlib.import_module(f"pymc_scoreprior.models.{name}")
    assert installed.__file__ == importlib.import_module(f"models.{name}").__file__
