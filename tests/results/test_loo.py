"""Leave-one-out results against exact refits, by quadrature or conjugacy, and against ArviZ."""

from types import SimpleNamespace

import arviz_stats
import numpy as np
import pymc as pm
import pytest
import xarray as xr
from arviz_base import from_dict
from scipy import special, stats

import pymc_scoreprior as sp
from pymc_scoreprior.graph.tensors import INTERPRET_WITH_REWRITES
from pymc_scoreprior.results import transposition
from tests.results.draws import draw_from_grid, draw_normal_mean, mark_as_refined
from tests.support import location_scale, quantiles

pytestmark = pytest.mark.filterwarnings("ignore:Estimated shape parameter")

Y = np.r_[quantiles(27), 4, 6, 25]
LEARNING_RATE = 1.1
MU, SIGMA = np.meshgrid(np.linspace(-3, 4, 281), np.geomspace(0.45, 10, 201))
LOG_Q = stats.norm.logpdf(Y[:, None, None], MU, SIGMA)
POWER_INTEGRAL = (2 * np.pi * SIGMA**2) ** -0.25 / np.sqrt(1.5)
# The first term is the Jacobian of the geometric grid.
LOG_PRIOR = np.log(SIGMA) - 2 * np.log1p(SIGMA) - 2 * np.log1p(abs(MU))


def compute_score_logp(log_q):
    """Return the log posterior of the gamma-score at gamma 0.5, on the grid."""
    z = np.exp(0.5 * log_q).mean(axis=0) / POWER_INTEGRAL
    return LEARNING_RATE * len(log_q) / 0.75 * np.log(z**1.5 * POWER_INTEGRAL) + LOG_PRIOR


@pytest.fixture(scope="module")
def score_fit():
    idata = draw_from_grid(compute_score_logp(LOG_Q), 4000, mu=MU, sigma=SIGMA)
    return idata, location_scale(np.r_[Y, np.nan], weight=LEARNING_RATE)


@pytest.fixture(scope="module")
def ordinary_fit():
    with pm.Model() as model:
        pm.Normal("y", sp.SymmetricLomax("mu"), sp.Lomax("sigma"), observed=Y)
    return draw_from_grid(LOG_Q.sum(axis=0) + LOG_PRIOR, 500, mu=MU, sigma=SIGMA), model


@pytest.fixture(scope="module")
def refined_fit():
    idata = draw_from_grid(LOG_Q[:27].sum(axis=0) + LOG_PRIOR, 500, mu=MU, sigma=SIGMA)
    return mark_as_refined(idata, np.where(Y < 3, -np.inf, np.inf)), location_scale(Y)


@pytest.fixture
def force_temporary_file(monkeypatch):
    """Return a function after which there are several batches and blocks, of unequal sizes."""

    def lower_limits():
        monkeypatch.setattr(transposition, "MAX_VALUES_IN_MEMORY", 2100)
        monkeypatch.setattr(transposition, "_BLOCK_SIZE", 3500)

    return lower_limits


def test_score_posterior_matches_exact_refits(score_fit):
    densities, scores = [], []
    for i in range(29):
        weights = special.softmax(compute_score_logp(np.delete(LOG_Q, i, axis=0)))
        densities.append(special.logsumexp(LOG_Q[i], b=weights))
        scores.append(np.sum(weights * (1.5 * np.exp(0.5 * LOG_Q[i]) - 0.5 * POWER_INTEGRAL)))
    result = sp.loo(*score_fit)
    assert result.n_data_points == 30
    # An outlier's density rests on rare draws of a wide scale, so only the inliers are accurate.
    np.testing.assert_allclose(result.elpd_i[:27], densities[:27], atol=0.04)
    bounded = 0.5 * sp.loo(*score_fit, gamma=0.5).elpd_i[:29] + 1
    unit = (bounded @ bounded).item() / (bounded.values @ scores)
    np.testing.assert_allclose(bounded / unit, scores, atol=0.01)


def test_ordinary_fit_equals_arviz_in_memory_and_through_a_file(ordinary_fit, force_temporary_file):
    idata, model = ordinary_fit
    mu, sigma = (idata["posterior"][name].values[..., None] for name in ("mu", "sigma"))
    groups = {
        "posterior": {"mu": mu[..., 0], "sigma": sigma[..., 0]},
        "log_likelihood": {"y": stats.norm.logpdf(Y, mu, sigma)},
    }
    expected = arviz_stats.loo(from_dict(groups), pointwise=True)
    in_memory = sp.loo(idata, model)
    force_temporary_file()
    through_file = sp.loo(idata, model)
    assert through_file.log_weights is None
    assert in_memory.log_weights.shape == (2, 250, 30)
    for result, tolerance in [(in_memory, 1e-9), (through_file, 1e-4)]:
        assert type(result) is type(expected)
        assert (result.good_k, result.n_samples) == (expected.good_k, expected.n_samples)
        np.testing.assert_allclose(result.elpd_i, expected.elpd_i, rtol=tolerance)
        np.testing.assert_allclose(result.pareto_k, expected.pareto_k, atol=tolerance)
        np.testing.assert_allclose([result.p, result.se], [expected.p, expected.se], rtol=tolerance)


@pytest.mark.parametrize("gamma", [0, 0.5])
def test_refined_fit_is_the_same_through_a_file(refined_fit, gamma, force_temporary_file):
    log_contamination = np.r_[np.full(25, -np.inf), -6, -5, -4, np.inf, np.inf]
    idata = mark_as_refined(refined_fit[0].copy(), log_contamination)
    # The deviations of this row's log density overflow float32.
    model = location_scale(np.r_[Y[:-1], 1e25])
    expected = sp.loo(idata, model, gamma=gamma)
    force_temporary_file()
    result = sp.loo(idata, model, gamma=gamma)
    np.testing.assert_allclose(result.elpd_i[:-1], expected.elpd_i[:-1], rtol=1e-5, atol=1e-5)
    # The overflowing row keeps its sign and its order of magnitude.
    assert 0.1 < result.elpd_i[-1] / expected.elpd_i[-1] < 10


def test_rounding_errors_do_not_accumulate_over_rows(monkeypatch):
    y = quantiles(5000)
    idata = from_dict({"posterior": {"mu": draw_normal_mean(y, 400)}})
    with pm.Model():
        pm.Normal("y", pm.Flat("mu"), observed=y)
        expected = sp.loo(idata)
        monkeypatch.setattr(transposition, "MAX_VALUES_IN_MEMORY", 1_000_000)
        assert sp.loo(idata).p == pytest.approx(expected.p, abs=2e-4)


def test_each_partition_keeps_its_probability():
    y = np.r_[quantiles(9), 4]
    modes = np.tile([0, 0, 0, 1], (2, 500))
    draws = np.where(modes, draw_normal_mean(y, 4000), draw_normal_mean(y[:-1], 4000))
    log_contamination = np.full((2, 10), -np.inf)
    log_contamination[0, -1] = np.inf
    idata = mark_as_refined(from_dict({"posterior": {"mu": draws}}), log_contamination, modes=modes)
    with pm.Model():
        sp.Holder("y", pm.Normal.dist(pm.Flat("mu")), observed=y)
        result = sp.loo(idata)

    def compute_predictive_density(i, inliers):
        others = y[np.setdiff1d(inliers, i)]
        return stats.norm.pdf(y[i], others.mean(), np.sqrt(1 + 1 / len(others)))

    expected = [
        0.75 * compute_predictive_density(i, range(9))
        + 0.25 * compute_predictive_density(i, range(10))
        for i in range(9)
    ]
    np.testing.assert_allclose(result.elpd_i[:9], np.log(expected), atol=0.04)


def test_weighted_rows_match_exact_refits():
    y, weights = quantiles(12), np.tile([0, 0.5, 2.5], 4)
    total, mean = weights.sum(), np.average(y, weights=weights)
    idata = from_dict({"posterior": {"mu": draw_normal_mean([mean], 4000, total)}})
    fit = mark_as_refined(idata, np.full(12, -np.inf)), pm.Model()
    with fit[1]:
        sp.Holder("y", pm.Normal.dist(pm.Flat("mu")), observed=y, case_weights=weights)
    means = (total * mean - weights * y) / (total - weights)
    expected = stats.norm.logpdf(y, means, np.sqrt(1 + 1 / (total - weights)))
    is_counted = weights > 0
    actual = sp.loo(*fit).elpd_i / weights[is_counted]
    np.testing.assert_allclose(actual, expected[is_counted], atol=0.04)

    with pm.Model() as unweighted:
        sp.Holder("y", pm.Normal.dist(pm.Flat("mu")), observed=y)
    with pytest.raises(ValueError, match="case_weights"):
        sp.compare({"weighted": fit, "unweighted": (idata, unweighted)})


def test_partly_missing_row_has_its_marginal_density_and_no_bounded_score():
    y = np.array([[0, 1], [1, np.nan], [-1, 0.5]])
    idata = from_dict({"posterior": {"mu": 1e-4 * draw_normal_mean([0], 100)}})
    mark_as_refined(idata, np.full(3, -np.inf))
    with pm.Model():
        sp.Holder("y", pm.MvNormal.dist(pm.Flat("mu") * np.ones(2), np.eye(2)), observed=y)
        expected = np.nansum(stats.norm.logpdf(y), axis=1)
        np.testing.assert_allclose(sp.loo(idata).elpd_i, expected, atol=1e-3)
        assert list(sp.loo(idata, gamma=0.5).elpd_i["y_dim_0"]) == [0, 2]


def test_series_of_different_orders_are_compared_on_their_common_rows():
    y, fits = np.random.default_rng(0).normal(size=20), {}
    idata = from_dict({"posterior": {"rho": 0.5 + 1e-5 * draw_normal_mean([0], 100)}})
    for name, lags in {"first": [1], "second": [0, 1]}.items():
        with pm.Model() as model:
            pm.AR("y", pm.Flat("rho") * np.array(lags), init_dist=pm.Normal.dist(), observed=y)
        fits[name] = idata, model
    elpd = sp.compare(fits)["elpd"]
    assert elpd["first"] == pytest.approx(stats.norm.logpdf(y[2:], y[1:-1] / 2).sum(), abs=1e-3)
    assert elpd["second"] == pytest.approx(stats.norm.logpdf(y[2:], y[:-2] / 2).sum(), abs=1e-3)


def test_insufficient_disk_space_raises(ordinary_fit, force_temporary_file, monkeypatch):
    force_temporary_file()
    monkeypatch.setattr("shutil.disk_usage", lambda path: SimpleNamespace(free=50_000))
    with pytest.raises(ValueError, match="Thin the draws"):
        sp.loo(*ordinary_fit)


def test_too_few_draws_raise(ordinary_fit):
    with pytest.raises(ValueError, match="not 4"):
        sp.loo(ordinary_fit[0].isel(draw=[0, 1]), ordinary_fit[1])


def test_default_ranking_is_not_decided_by_a_gross_outlier(score_fit, refined_fit, ordinary_fit):
    for robust in [(score_fit[0].isel(draw=slice(250)), score_fit[1]), refined_fit]:
        fits = {"ordinary": ordinary_fit, "robust": robust}
        table = sp.compare(fits)
        assert list(table.index) == ["robust", "ordinary"]
        assert table.attrs["gamma"] == 0.5
        assert "weight" not in table
    by_density = sp.compare(fits, gamma=0)
    assert by_density.index[0] == "ordinary"
    assert by_density["weight"].sum() == pytest.approx(1, abs=0.02)


def test_default_is_the_unrounded_log_score_if_no_row_is_set_aside(ordinary_fit):
    refined = mark_as_refined(ordinary_fit[0].copy(), np.full(30, -np.inf)), location_scale(Y)
    table = sp.compare({"refined": refined, "ordinary": ordinary_fit})
    assert table.attrs["gamma"] == 0
    np.testing.assert_allclose(table["elpd"], sp.loo(*ordinary_fit).elpd)


def test_impossible_row_has_no_log_score(refined_fit):
    fit = refined_fit[0], location_scale(np.r_[Y[:-1], np.inf])
    with pytest.raises(ValueError, match=r"pass `gamma=0.5`"):
        sp.compare({"a": fit, "b": fit}, gamma=0)


def test_draws_of_another_model_or_other_data_raise(refined_fit, ordinary_fit):
    idata = refined_fit[0].copy()
    with pytest.raises(ValueError, match="different data"):
        sp.compare({"a": (idata, location_scale(Y + 1)), "b": ordinary_fit})
    with pytest.raises(TypeError, match="with its model"):
        sp.compare({"a": idata, "b": ordinary_fit[0]})
    idata["observed_data"] = xr.Dataset({"y": ("row", Y)})
    with pytest.raises(ValueError, match="has changed"):
        sp.loo(idata, location_scale(Y + 1))
    idata["posterior"].attrs["scoreprior"] = '{"version": 2, "likelihoods": {}, "modes": [1.0]}'
    with pytest.raises(ValueError, match="made with an ordinary likelihood"):
        sp.outliers(idata, sp.robustify(ordinary_fit[1]))


@pytest.fixture(scope="module")
def extended_idata(score_fit):
    idata, model = score_fit[0].isel(draw=slice(100)).copy(), score_fit[1]
    options = {"progressbar": False, "compile_kwargs": {"mode": INTERPRET_WITH_REWRITES}}
    with pytest.warns(UserWarning, match="no pointwise log-likelihood"):
        pm.compute_log_likelihood(idata, model=model, **options)
    assert (idata.log_likelihood["y"] == -np.inf).all()
    pm.stats.compute_log_prior(idata, model=model, **options)
    pm.sample_posterior_predictive(idata, model, extend_inferencedata=True, **options)
    assert "observed_data" in idata.children
    return idata


# ArviZ warns about the infinite values as well. The test is on what it then returns.
@pytest.mark.filterwarnings("ignore::RuntimeWarning", "ignore::UserWarning:arviz_stats")
@pytest.mark.parametrize(
    "call",
    [
        lambda idata: arviz_stats.loo(idata).elpd,
        lambda idata: arviz_stats.compare({"a": idata, "b": idata})["elpd"],
        lambda idata: arviz_stats.psense(idata, group="likelihood")["mu"],
        lambda idata: arviz_stats.loo_pit(idata)["y"],
    ],
    ids=["loo", "compare", "psense", "loo_pit"],
)
def test_standard_calls_give_no_wrong_number(extended_idata, call):
    try:
        result = call(extended_idata)
    except ValueError, TypeError, KeyError, IndexError:
        result = np.nan
    assert np.isnan(result).all()


def test_smc_warns_about_its_marginal_likelihood():
    with pytest.warns(UserWarning, match="not a marginal likelihood"):
        idata = pm.sample_smc(
            300, model=location_scale(Y), chains=1, cores=1, progressbar=False, random_seed=0
        )
    assert idata.posterior["sigma"].median() == pytest.approx(1, abs=0.2)
