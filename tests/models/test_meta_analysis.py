"""Moderators, predictions, leave-one-out and the forest plot, against metafor 4.8 or a grid."""

from functools import partial

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pymc as pm
import pytest
from pymc_scoreprior.models.eight_schools import (
    build_model,
    compute_leave_one_out,
    plot_forest,
    predict_effects,
    sample,
)
from scipy import stats

import pymc_scoreprior as sp
from case_studies.data import load

BCG = load("bcg")
TREATED, CONTROL = BCG["tpos"] + BCG["tneg"], BCG["cpos"] + BCG["cneg"]
EFFECTS = np.log(BCG["tpos"] / TREATED / (BCG["cpos"] / CONTROL))
ERRORS = np.sqrt(1 / BCG["tpos"] - 1 / TREATED + 1 / BCG["cpos"] - 1 / CONTROL)
MODERATORS = BCG[["ablat", "alloc"]]
# Viechtbauer's (2021) log odds ratios and their variances, in thousandths.
VIECHTBAUER = np.array(
    [
        [937, 812, 1458, 298, 211, -914, 618, 1609, 1329, 1072],
        [207, 517, 604, 811, 1231, -219, 97, 1150, 736, -48],
        [136, 144, 52, 64, 54, 42, 18, 526, 66, 97],
        [43, 55, 88, 434, 110, 199, 237, 115, 49, 96],
    ]
).reshape(2, 20)
SAMPLE_DIMS = ["chain", "draw"]


def fit(effects=EFFECTS, errors=ERRORS, draws=5000, **arguments):
    model = build_model(effects, errors, **arguments)
    return sample(model, draws=draws, random_seed=0), model


def fix_variance(value):
    return partial(pm.LogNormal, mu=np.log(value), sigma=1e-5)


def test_moderators_at_a_fixed_variance_match_metafor():
    # rma(yi, vi, mods = ~ ablat + alloc, tau2 = 0.1), then predict and rstudent.
    result, model = fit(moderators=MODERATORS, variance_prior=fix_variance(0.1))
    posterior = result["posterior"]
    assert list(posterior["moderator"]) == ["ablat", "alloc[random]", "alloc[systematic]"]
    draws = np.dstack([posterior["intercept"], posterior["beta"]]).reshape(-1, 4)
    expected_mean = [0.3198459, -0.0279352, -0.2503918, 0.0309480]
    expected_sd = np.array([0.35297772, 0.00798859, 0.30220693, 0.32880638])
    np.testing.assert_array_less(abs(draws.mean(0) - expected_mean), 4 * stats.sem(draws))
    np.testing.assert_allclose(draws.std(axis=0), expected_sd, rtol=0.02)
    assert posterior["i2"].mean() == pytest.approx(0.618643, abs=1e-5)

    prediction = predict_effects(result, model, {"alloc": ["random"], "ablat": [30]})
    expected = [-0.76860, -1.10277, -0.43443, -1.47274, -0.06446]
    np.testing.assert_allclose(prediction.iloc[0], expected, atol=0.027)
    residuals = [0.4332, -0.2441, -0.3519, -0.2228, -0.6705, 0.6705, -2.1839, 1.3697, 0.6077]
    table = compute_leave_one_out(result, model)
    np.testing.assert_allclose(table["residual"][:9], residuals, atol=1e-4)


def test_leave_one_out_at_a_fixed_variance_matches_metafor():
    table = compute_leave_one_out(*fit(variance_prior=fix_variance(0.1), draws=10))
    expected = [-0.66418, -0.62695, -0.65298, -0.57246, -0.71650, -0.65460, -0.62947, -0.77482]
    np.testing.assert_allclose(table["mu"][:8], expected, atol=1e-5)


def test_default_slope_for_latitude_is_near_metafors_reml():
    posterior = fit(moderators=BCG["ablat"])[0]["posterior"]
    # The posterior is a little wider, since it allows for the uncertainty in tau.
    assert posterior["beta"].mean() == pytest.approx(-0.0291, abs=0.0005)
    assert 0.0072 < posterior["beta"].std() < 0.0085
    assert posterior["tau2"].median() == pytest.approx(0.0764, abs=0.01)


def test_normal_priors_and_theta_match_a_grid():
    mean_prior, slope_prior = partial(pm.Normal, mu=1, sigma=0.5), partial(pm.Normal, sigma=0.01)
    result, _ = fit(moderators=BCG["ablat"], mean_prior=mean_prior, slope_prior=slope_prior)
    mu, beta, log_tau2, _ = np.ogrid[-1.6:1.2:0.03, -0.06:0.04:0.002, -8:3:0.2, :1]
    y, variance, tau2 = EFFECTS.to_numpy(), ERRORS.to_numpy() ** 2, np.exp(log_tau2)
    mean = mu + beta * (BCG["ablat"] - BCG["ablat"].mean()).to_numpy()
    mass = stats.norm.pdf(y, mean, np.sqrt(tau2 + variance)).prod(axis=-1, keepdims=True)
    mass *= stats.norm.pdf(mu, 1, 0.5) * stats.norm.pdf(beta, 0, 0.01)
    mass *= stats.lomax.pdf(tau2, 1, scale=np.median(variance)) * tau2
    theta = (tau2 * y + variance * mean) / (tau2 + variance)
    posterior = result["posterior"]
    for draws, values in [
        (posterior["mu"], mu),
        (posterior["beta"], beta),
        (posterior["tau2"], tau2),
        (posterior["theta"].isel(school=2), theta[..., [2]]),
        (posterior["theta_new"] ** 2, mu**2 + tau2),
    ]:
        expected = (values * mass).sum() / mass.sum()
        assert abs(draws.mean() - expected) < 4 * stats.sem(draws.to_numpy().ravel())


@pytest.mark.parametrize("shift", [0, 1e7], ids=["downdated", "refitted"])
def test_leave_one_out_matches_a_fit_without_the_study(shift):
    prior = {"variance_prior": partial(sp.Lomax, scale=0.1)}
    effects = EFFECTS + shift * (BCG.index == 6)
    row = compute_leave_one_out(*fit(effects, moderators=BCG["ablat"], draws=10, **prior)).loc[6]
    result, model = fit(EFFECTS.drop(6), ERRORS.drop(6), moderators=BCG["ablat"].drop(6), **prior)
    expected = predict_effects(result, model, [BCG["ablat"].mean()]).iloc[0]
    np.testing.assert_allclose(row[["mu", "mu_lower", "mu_upper"]], expected[:3], atol=0.01)
    posterior = result["posterior"]
    assert row["beta[ablat]"] == pytest.approx(posterior["beta"].mean().item(), abs=2e-4)
    assert row["tau"] == pytest.approx(posterior["tau"].median().item(), rel=0.02)
    assert row["i2"] == pytest.approx(posterior["i2"].median().item(), rel=0.02)


def test_the_only_study_of_a_level_has_no_leave_one_out_row():
    table = compute_leave_one_out(*fit(moderators=["a"] * 12 + ["b"], draws=10))
    assert table["mu"].isna().tolist() == [False] * 12 + [True]


def test_viechtbauers_sixth_study_stands_out():
    result, model = fit(VIECHTBAUER[0] / 1000, np.sqrt(VIECHTBAUER[1] / 1000))
    table = compute_leave_one_out(result, model)
    # metafor gives a tau of 0.55 with the study and 0.38 without.
    assert result["posterior"]["tau"].median() == pytest.approx(0.55, abs=0.04)
    assert table.loc[5, "tau"] == pytest.approx(0.38, abs=0.04)
    assert table.loc[5, "probability"] < 0.005
    assert table.loc[5, "p_outlier"] > 10 * table["p_outlier"].drop(5).max()
    assert sp.outliers(result, model)["probability"].idxmin() == 5


def test_a_change_of_unit_only_rescales_the_answer():
    first, _ = fit(moderators=BCG["ablat"], draws=100)
    second, _ = fit(EFFECTS * 1e-4 + 3, ERRORS * 1e-4, moderators=BCG["ablat"] * 1e6, draws=100)
    for name, unit, origin in [("theta", 1e-4, 3), ("tau", 1e-4, 0), ("beta", 1e-10, 0)]:
        rescaled = (second["posterior"][name] - origin) / unit
        np.testing.assert_allclose(rescaled, first["posterior"][name], atol=1e-3)


def test_moderators_are_matched_by_index_and_keep_their_order_of_levels():
    levels = pd.CategoricalDtype(["systematic", "unused", "random", "alternate"])
    table = MODERATORS.astype({"alloc": levels})
    first, second = (fit(moderators=each, draws=10)[0] for each in (table, table[::-1]))
    assert list(first["posterior"]["moderator"]) == ["ablat", "alloc[random]", "alloc[alternate]"]
    np.testing.assert_allclose(first["posterior"]["beta"], second["posterior"]["beta"])


@pytest.mark.parametrize("count", [1, 13, 500])
def test_forest_plot_shows_the_intervals_and_keeps_labels_as_text(count):
    labels = ["$a_$", *map(str, range(1, count))]
    result, model = fit(np.resize(EFFECTS, count), np.resize(ERRORS, count), 200, labels=labels)
    ax = plot_forest(result, model, exponentiate=True)
    ax.figure.canvas.draw()
    plt.close(ax.figure)
    expected = np.exp(predict_effects(result, model).iloc[0])
    diamond, prediction = ax.patches[0].get_xy()[:3, 0], ax.collections[-1].get_segments()[0][:, 0]
    np.testing.assert_allclose(diamond, expected[["lower", "effect", "upper"]])
    np.testing.assert_allclose(prediction, expected[["prediction_lower", "prediction_upper"]])
    assert ax.get_yticklabels()[0].get_text() == ("$a_$" if count < 500 else "Pooled")
    assert ax.figure.get_figheight() < 8


@pytest.mark.parametrize(
    ("moderators", "message"),
    [
        (BCG["ablat"].mask(BCG.index == 4), r"`moderators\['ablat'\]`.*index 4\. Drop"),
        (BCG["alloc"].mask(BCG.index == 4), r"`moderators\['alloc'\]` is nan at index 4"),
        (pd.to_timedelta([1, None, *range(11)], unit="D"), r"`moderators\[0\]`.*index 1\."),
        ([1, 2], "13 `effects` but 2 `moderators`"),
        (MODERATORS.set_axis(range(1, 14)), "different studies, starting with"),
        (MODERATORS.assign(dose=0.1), "'dose' of `moderators` is constant"),
        (MODERATORS.assign(south=-BCG["ablat"]), "'south'.*follows from"),
        (["a"] * 13, "only the level"),
        (list("abcdefghijklm"), "too many for 13 studies"),
        (3, "a vector, a table or a dictionary"),
    ],
)
def test_bad_moderators_raise(moderators, message):
    with pytest.raises((TypeError, ValueError), match=message):
        build_model(EFFECTS, ERRORS, moderators=moderators)


def test_bad_arguments_of_the_analysis_functions_raise():
    result, model = fit(moderators=MODERATORS, draws=10)
    with pytest.raises(ValueError, match=r"'other' at index 0. Use one of"):
        predict_effects(result, model, {"ablat": [1], "alloc": ["other"]})
    with pytest.raises(ValueError, match="no column 'alloc'"):
        predict_effects(result, model, {"ablat": [1]})
    with pytest.raises(ValueError, match="`prob` must be"):
        plot_forest(result, model, prob=95)
    with pytest.raises(ValueError, match=r"needs `pm.Flat` or `pm.Normal`"):
        compute_leave_one_out(result, build_model(EFFECTS, ERRORS, mean_prior=sp.SymmetricLomax))
    with pytest.raises(ValueError, match="beyond the range"):
        fit(variance_prior=partial(pm.Gamma, alpha=0.001, beta=1), effects=0 * EFFECTS)
