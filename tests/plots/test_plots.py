"""What the plots draw, from tables and draws that are made by hand."""

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pymc as pm
import pytest
import xarray as xr
from arviz_base import from_dict
from matplotlib.text import Text
from scipy import stats

import pymc_scoreprior as sp
from pymc_scoreprior import plots
from tests.support import quantiles

# Matplotlib raises an error if it parses this as a formula.
FORMULA = "$a_$"


@pytest.fixture(autouse=True)
def close_figures():
    yield
    plt.close("all")


def build_table(residuals, index=None, expected=0.0):
    is_outlier = abs(np.array(residuals)) > 3
    columns = {"residual": residuals, "outlier": is_outlier, "weight": 1.0 - is_outlier}
    return pd.DataFrame(columns | {"expected": expected, "randomised_residual": residuals}, index)


def build_result(**draws):
    return from_dict({"posterior": {name: x.reshape(2, -1) for name, x in draws.items()}})


def build_prior_predictive(draws, observed, name="y"):
    return from_dict({"prior_predictive": {name: draws[None]}, "observed_data": {name: observed}})


def render_texts(axes):
    figure = np.ravel(axes)[0].figure
    figure.draw_without_rendering()
    return [text.get_text() for text in figure.findobj(Text) if text.get_visible()]


@pytest.mark.parametrize(
    "index",
    [pd.Index([1950, 1951, 1990]), pd.to_datetime(["2020-01-01", "2020-01-02", "2021-05-04"])],
    ids=["years", "dates"],
)
def test_weights_are_drawn_at_their_labels(index):
    ax = plots.plot_weights(build_table([0, 1, 9], index))
    inliers, outliers = ax.lines
    np.testing.assert_array_equal(inliers.get_xdata(), index[:2])
    np.testing.assert_array_equal(outliers.get_xdata(), index[2:])
    assert [text.get_text() for text in ax.texts] == [str(index[2])[:10]]
    render_texts(ax)


@pytest.mark.parametrize("plot", [plots.plot_weights, plots.plot_residuals])
def test_row_labels_are_plain_text(plot):
    table = build_table([0, 1, 9], pd.Index(["a", "b", FORMULA], name=FORMULA))
    assert render_texts(plot(table)).count(FORMULA) == 3


def test_variable_and_fit_names_are_plain_text():
    with pm.Model() as model:
        sp.Lomax(FORMULA)
    idata = build_result(**{FORMULA: np.exp(quantiles(100))})
    over_gamma = xr.Dataset({FORMULA: ("gamma", [1.0, 2.0])}, {"gamma": [0, 1]})
    path = type("Path", (), {"params": over_gamma, "se": over_gamma, "gamma": 1})
    for axes in [
        plots.plot_estimates({FORMULA: idata}),
        plots.plot_gamma_path(path),
        plots.plot_influence(over_gamma.rename(gamma="value")),
        plots.plot_prior_posterior(idata, FORMULA, model),
        plots.plot_prior_predictive(build_prior_predictive(np.eye(3), np.ones(3), FORMULA)),
    ]:
        assert FORMULA in render_texts(axes)


def test_qq_plot_of_inliers_is_diagonal_despite_outliers_and_missing_rows():
    residuals = np.r_[quantiles(20)[::-1], np.nan, 500, -np.inf]
    qq, scatter = plots.plot_residuals(build_table(residuals, expected=np.arange(23.0) ** 2))
    np.testing.assert_allclose(*qq.lines[0].get_data())
    x, y = scatter.lines[1].get_data()
    assert list(x) == [21**2, 22**2]
    assert scatter.get_ylim()[0] < y[1] < -500
    assert y[0] == 500
    assert scatter.get_yscale() == "symlog"
    assert "3" in render_texts(scatter)


def test_residuals_of_multivariate_rows_are_drawn_against_labels():
    table = build_table([0, 1, 9], [10, 20, 40], expected=[(0, 1), (1, 2), (2, 3)])
    assert list(plots.plot_residuals(table)[1].lines[0].get_xdata()) == [10, 20]


def test_estimates_show_median_and_interval_of_common_variables():
    z = quantiles(4000)
    fits = {"robust": build_result(mu=z, nu=z), "ordinary": (build_result(mu=5 + 2 * z), None)}
    (ax,) = plots.plot_estimates(fits)
    assert [label.get_text() for label in ax.get_yticklabels()] == ["robust", "ordinary"]
    np.testing.assert_allclose(ax.lines[1].get_xydata(), [[5, 1]], atol=1e-9)
    interval = ax.collections[1].get_segments()[0][:, 0]
    np.testing.assert_allclose(interval, stats.norm(5, 2).interval(0.95), atol=0.01)


def test_estimates_are_matched_by_dimension_name_and_label():
    values = np.arange(4.0).reshape(2, 2) + np.zeros((1, 5, 1, 1))
    coords = {"row": ["a", "b"], "column": ["a", "b"]}
    idata = from_dict({"posterior": {"b": values}}, coords=coords, dims={"b": list(coords)})
    reordered = idata.isel(row=[1, 0]).map_over_datasets(lambda group: group.transpose())
    axes = plots.plot_estimates({"first": idata, "second": reordered})
    assert [ax.get_title() for ax in axes] == ["b[a, a]", "b[a, b]", "b[b, a]", "b[b, b]"]
    assert [ax.lines[1].get_xdata()[0] for ax in axes] == [0, 1, 2, 3]


def test_invalid_input_raises():
    idata = from_dict({"posterior": {"b": np.zeros((1, 20, 13))}})
    with pytest.raises(ValueError, match="13 elements"):
        plots.plot_estimates({"fit": idata})
    with pytest.raises(ValueError, match=r"some of \['b'\]"):
        plots.plot_estimates({"fit": idata}, "c")
    with pytest.raises(TypeError, match="dictionary"):
        plots.plot_estimates(idata["posterior"].to_dataset()["b"])
    with pytest.raises(TypeError, match="result of `outliers`"):
        plots.plot_residuals(idata)
    with pytest.raises(TypeError, match="sample_prior_predictive"):
        plots.plot_prior_predictive(idata)


def test_prior_predictive_axis_is_not_set_by_extreme_draws():
    draws = stats.lomax(1).ppf(stats.norm.cdf(quantiles(1000))).reshape(500, 2)
    draws[-1, -1] = 1e300
    ax = plots.plot_prior_predictive(build_prior_predictive(draws, np.array([2, np.nan])))
    assert stats.lomax(1).ppf(0.975) < ax.get_xlim()[1] < 100
    assert not any("overflowed" in text for text in render_texts(ax))


def test_prior_predictive_counts_the_draws_whose_rate_overflows():
    with pm.Model():
        log_rate = pm.Uniform("log_rate", -900, 900)
        pm.Poisson("y", pm.math.exp(log_rate), observed=[2, 3, 4])
        idata = pm.sample_prior_predictive(300, random_seed=0)
    expected = int((idata["prior"]["log_rate"] > 63 * np.log(2)).sum())
    assert expected > 100
    assert plots.plot_prior_predictive(idata).get_title().startswith(f"{expected} of 300 draws")


@pytest.mark.parametrize("value", [np.inf, np.nan])
def test_prior_predictive_is_drawn_if_every_draw_overflows(value):
    ax = plots.plot_prior_predictive(build_prior_predictive(np.full((5, 2), value), np.ones(2)))
    assert ax.get_title().startswith("5 of 5 draws overflowed")
