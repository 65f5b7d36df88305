"""The mixture's posterior against independent methods, its labels, and the checks on its input."""

import logging

import arviz_stats as azs
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pymc as pm
import pytest
import xarray as xr
from hypothesis import given, strategies
from pymc_scoreprior.models.mixture import build_model, density, relabel, sample
from pymc_scoreprior.models.normal_mixture import sampling
from scipy import stats

import pymc_scoreprior as sp
from case_studies.data import load
from case_studies.galaxy.data import load_contaminated_velocities
from pymc_scoreprior.models import mixture
from tests.models.evaluate import evaluate
from tests.models.mixture_enumeration import enumerate_log_marginal
from tests.models.mixture_gibbs import run_gibbs_sampler

WAITING = load("faithful")["waiting"].to_numpy(float)
PENGUINS = load("penguins")
SHORT = {"draws": 200, "tune": 200, "chains": 2, "random_seed": 0}
SAMPLE_DIMS = ["chain", "draw"]


def assert_means_agree(first, second):
    difference = first.mean(SAMPLE_DIMS) - second.mean(SAMPLE_DIMS)
    np.testing.assert_array_less(abs(difference), 4 * np.hypot(azs.mcse(first), azs.mcse(second)))


@pytest.fixture(scope="module")
def bills():
    table = PENGUINS[["bill_length_mm", "bill_depth_mm"]].set_axis(["length", "$a_$"], axis=1)
    model = build_model(table, 3)
    return sample(model, **SHORT), model, table


def test_predictive_density_matches_enumeration():
    y, priors = [-3.0, 2.0, 2.4, 9.0, 30.0], {"centre": 1.0, "scale": 2.0}
    posterior = sample(build_model(y, 3, **priors), draws=4000, random_seed=0)["posterior"]
    for point in (-10.0, 2.2, 25.0):
        draws = density(posterior, point).squeeze("point")
        log_ratio = enumerate_log_marginal([*y, point], 3, **priors)
        expected = np.exp(log_ratio - enumerate_log_marginal(y, 3, **priors))
        assert abs(draws.mean() - expected) < 4 * azs.mcse(draws) < 0.15 * expected


def test_rounded_data_with_a_spare_component_match_a_gibbs_sampler():
    posterior = sample(build_model(WAITING, 3, centre=0, scale=1), **SHORT)["posterior"]
    reference = run_gibbs_sampler(WAITING, 3, 1.0, 5000, np.random.default_rng(0))
    # 78 is the most tied value, where a collapse would show.
    assert_means_agree(*(density(each, [45, 54, 66, 78, 90]) for each in (posterior, reference)))
    np.testing.assert_allclose(posterior["size"].sum("component"), len(WAITING))


def test_a_wide_component_visits_the_mode_at_the_centre_of_its_prior():
    y = load_contaminated_velocities()
    model = build_model(y, 3, centre=0, scale=1)
    posterior = sample(model, tune=300, chains=2, random_seed=0)["posterior"]
    reference = run_gibbs_sampler(y, 3, 0.0, 5000, np.random.default_rng(0), start=[10, 21, 48])
    is_at_centre = [
        1.0 * (each["mu"].isel(each["sigma"].argmax(["component"])) < 15)
        for each in (posterior, reference)
    ]
    assert is_at_centre[0].mean() > 0.05
    assert_means_agree(*is_at_centre)


@pytest.mark.parametrize("component_count", [2, 3, 4])
@pytest.mark.slow
def test_default_settings_converge_on_flipper_lengths(component_count):
    result = sample(build_model(PENGUINS["flipper_length_mm"], component_count), random_seed=0)
    posterior = result["posterior"].to_dataset()[["weight", "mu", "sigma"]]
    assert azs.rhat(posterior).to_dataarray().max() <= 1.01
    assert azs.ess(posterior).to_dataarray().min() >= 400


def test_chains_that_do_not_converge_are_reported(monkeypatch, caplog):
    monkeypatch.setattr(sampling, "_MAX_CYCLES_PER_DRAW", 1)
    with caplog.at_level(logging.WARNING, "pymc"):
        sample(build_model(PENGUINS["flipper_length_mm"], 4), **SHORT)
    assert "have not converged" in caplog.text


def test_one_component_matches_the_normal_fit():
    posterior = sample(build_model(WAITING, 1), random_seed=0)["posterior"]
    standard_error = stats.sem(WAITING)
    assert posterior["mu"].mean() == pytest.approx(WAITING.mean(), abs=0.2 * standard_error)
    assert posterior["mu"].std() == pytest.approx(standard_error, rel=0.06)
    assert posterior["sigma"].mean() == pytest.approx(WAITING.std(), rel=0.01)


@pytest.mark.parametrize("robust", [False, True])
def test_a_change_of_unit_only_rescales_the_draws(robust):
    values, unit, origin = np.r_[WAITING[:60], 500], 2.0**-20, 1.0
    first, second = (
        sample(build_model(each, 2, robust=robust), **SHORT)["posterior"]
        for each in (values, origin + unit * values)
    )
    np.testing.assert_allclose(second["mu"], origin + unit * first["mu"], rtol=1e-12)
    np.testing.assert_allclose(second["sigma"], unit * first["sigma"])


def test_draws_do_not_depend_on_cores():
    model = build_model(WAITING[:40], 2)
    first, second = (sample(model, cores=cores, **SHORT)["posterior"] for cores in (1, 2))
    xr.testing.assert_equal(first, second)


def test_multivariate_components_are_the_species(bills):
    result, model, table = bills
    posterior, groups = result["posterior"], table.groupby(PENGUINS["species"])
    expected = groups.mean().sort_values("length")
    np.testing.assert_allclose(posterior["mu"].mean(SAMPLE_DIMS), expected, rtol=0.025)
    labels = mixture.compute_membership(result, model).idxmax(axis=1)
    assert (expected.index[labels] == PENGUINS["species"]).mean() > 0.93


def test_multivariate_draws_are_those_of_the_pymc_model(bills):
    result, model, table = bills
    draw = result["posterior"].to_dataset().isel(chain=[0], draw=[7])
    point = {rv.name: draw[rv.name].to_numpy()[0, 0] for rv in model.free_RVs}
    covariance = evaluate(model, model["covariance"], **point)
    np.testing.assert_allclose(covariance, draw["covariance"][0, 0])
    expected = np.log(density(draw, table)).sum()
    assert evaluate(model, model.observedlogp, **point) == pytest.approx(expected)


def test_membership_of_new_rows_matches_columns_by_name(bills):
    result, model, table = bills
    rows = table.iloc[[200, 3], ::-1]
    membership = mixture.compute_membership(result, model, rows)
    np.testing.assert_allclose(membership, mixture.compute_membership(result, model).loc[[200, 3]])
    np.testing.assert_allclose(membership.sum(axis=1), 1)
    with pytest.raises(ValueError, match="Pass the columns"):
        mixture.compute_membership(result, model, rows.rename(columns={"length": "mass"}))
    with pytest.raises(ValueError, match="other data"):
        mixture.compute_membership(result, build_model(2 * table, 3))


def test_density_plot_shows_a_marginal_density_and_keeps_its_label_as_text(bills):
    result, model, table = bills
    ax = mixture.plot_density(result, model, feature="$a_$")
    ax.figure.canvas.draw()
    plt.close(ax.figure)
    x, height = ax.lines[-1].get_data()
    assert np.trapezoid(height, x) == pytest.approx(1, abs=0.01)
    assert np.trapezoid(x * height, x) == pytest.approx(table["$a_$"].mean(), rel=0.01)
    assert ax.get_xlabel() == "$a_$"


def build_draws(**variables):
    dims = ("chain", "draw", "component")
    return xr.Dataset({name: (dims, np.array([rows], float)) for name, rows in variables.items()})


def test_neither_switching_nor_an_empty_component_moves_the_labels():
    draws = build_draws(
        weight=[[0.6, 0.399, 0.001], [0.001, 0.399, 0.6], [0.399, 0.001, 0.6]],
        mu=[[80, 54, 900], [-3, 54, 80], [54, 66, 80]],
        sigma=[[6, 5, 1], [1, 5, 6], [5, 1, 6]],
    )
    result = relabel(draws, WAITING)
    np.testing.assert_array_equal(result["mu"][0], [[54, 80, 900], [54, 80, -3], [54, 80, 66]])
    assert (result["weight"] == [0.399, 0.6, 0.001]).all()
    assert (result["occupied"] == 2).all()


@given(strategies.lists(strategies.permutations(range(3)), min_size=1, max_size=6))
def test_relabel_undoes_any_permutations(permutations):
    expected = {"weight": [0.3, 0.1, 0.6], "mu": [54, 66, 80], "sigma": [5, 9, 6]}
    draws = build_draws(**{name: np.take(row, permutations) for name, row in expected.items()})
    result = relabel(draws, WAITING)
    for name, row in expected.items():
        assert (result[name] == row).all()


def test_components_with_equal_means_keep_their_labels():
    draws = build_draws(
        weight=[[0.5, 0.5]] * 3, mu=[[70, 71], [70, 71], [71, 69]], sigma=[[1, 9], [9, 1], [9, 1]]
    )
    assert (relabel(draws, WAITING)["sigma"] == [1, 9]).all()


def test_a_changed_model_is_sampled_by_nuts():
    with build_model(WAITING[:60], 1) as model:
        pm.Normal("prior_study", model["mu"][0], 0.01, observed=50)
    result = sample(model, cores=1, quiet=True, compute_convergence_checks=False, **SHORT)
    assert result["posterior"]["mu"].mean() == pytest.approx(50, abs=0.01)


def test_results_work_with_the_analysis_functions(tmp_path):
    model = build_model(WAITING[:60], 2)
    sample(model, **SHORT).to_netcdf(tmp_path / "result.nc")
    result = xr.load_datatree(tmp_path / "result.nc")
    densities = density(result["posterior"], WAITING[:60])
    expected = -np.log((1 / densities).mean(SAMPLE_DIMS)).sum().item()
    assert sp.loo(result, model).elpd == pytest.approx(expected, abs=0.3)


@pytest.mark.parametrize("robust", [False, True])
def test_a_spike_on_a_tied_value_gains_nothing(robust):
    model = build_model(WAITING, 3, robust=robust)

    def compute_logp(variance):
        point = {"weight": [0.35, 0.63, 0.02], "mu": [54.6, 80.1, 78]}
        return evaluate(model, model.observedlogp, variance=[34, 34, variance], **point)

    assert compute_logp(1e-30) == pytest.approx(compute_logp(1e-10))
    assert compute_logp(1e-30) < compute_logp(34) + 2


@pytest.mark.parametrize(
    ("values", "step"), [([1, 1, 3, 7], 2), ([0.1 + 0.2, 0.3, 0.4], 0.1), ([1, 2, 4], 0)]
)
def test_the_floor_follows_the_rounding(values, step):
    model = build_model(values, 2)
    point = {"weight": [0.5, 0.5], "mu": [0, 1], "variance": [1e-40, 1]}
    assert evaluate(model, model["sigma"], **point)[0] == pytest.approx(step / 2)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"components": 0}, "`components` must be an integer of at least 1"),
        ({"components": 2.5}, "`components` must be an integer"),
        ({"scale": 0}, "`scale` must be positive"),
        ({"centre": [1, 2]}, "`centre` must be a finite number"),
        ({"step": 0}, "positive if values are tied"),
        ({"values": [1, 1, 1]}, "two different numbers"),
        ({"values": np.ones((2, 2, 2))}, "a vector or a table"),
        ({"values": np.eye(11)}, "the limit is 10"),
        ({"values": pd.DataFrame({"a": WAITING, "b": 1 - WAITING})}, "'b'.*linear function"),
        ({"values": [1, np.nan]}, r"`values` must be finite.*index 1\. Drop"),
        ({"values": np.array([1, "NaT", 3], "timedelta64[D]")}, r"`values`.*index 1\."),
        ({"values": ["a", "b"]}, "must be numbers"),
    ],
)
def test_bad_input_raises(arguments, message):
    with pytest.raises((TypeError, ValueError), match=message):
        build_model(**{"values": WAITING, "components": 2} | arguments)
