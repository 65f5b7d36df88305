"""The HTML report, read as a browser would parse it."""

import base64
import io
import json
from html.parser import HTMLParser

import numpy as np
import pymc as pm
import pytest
import xarray as xr
from arviz_base import from_dict
from hypothesis import given
from hypothesis import strategies as st
from matplotlib.image import imread
from pymc.exceptions import ImputationWarning
from scipy import special, stats

import pymc_scoreprior as sp
from pymc_scoreprior.graph.tensors import INTERPRET_WITH_REWRITES
from pymc_scoreprior.report.ordinary import build_ordinary_model
from pymc_scoreprior.report.tables import format_to_precision
from pymc_scoreprior.results.record import read_record
from tests.results.draws import draw_from_grid, draw_normal_mean, mark_as_refined
from tests.support import quantiles

MARKUP = '<script>"$a_$" & co'
Y = np.r_[quantiles(16), 34]
LOG_CONTAMINATION = np.r_[np.full(16, -np.inf), np.inf]


class Page(HTMLParser):
    """The tags, the text, the table rows and the image sources of a file."""

    def __init__(self, path):
        super().__init__()
        self.tags, self.text, self.rows, self.sources = set(), "", [], []
        self.is_in_cell = False
        self.feed(path.read_text(encoding="utf-8"))

    def handle_starttag(self, tag, attrs):
        self.tags.add(tag)
        self.sources += [value for key, value in attrs if key in ("src", "href")]
        self.is_in_cell = tag in ("td", "th")
        if tag == "tr":
            self.rows.append([])

    def handle_endtag(self, tag):
        self.is_in_cell = False

    def handle_data(self, data):
        self.text += data
        if self.is_in_cell:
            self.rows[-1].append(data)

    def find_rows(self, heading):
        return [row[1:] for row in self.rows if row[0] == heading]


def build_model(y, name="y"):
    with pm.Model(coords={"day": [*map(str, range(len(y) - 1)), MARKUP]}) as model:
        sp.Holder(name, pm.Normal.dist(pm.Flat("mu")), observed=y, dims="day")
    return model


def build_result(y, draw_count=2000):
    return from_dict({"posterior": {"mu": draw_normal_mean(y, draw_count)}})


def write_page(tmp_path, idata, model, **options):
    sp.summary(idata, model).to_html(tmp_path / "report.html", **options)
    return Page(tmp_path / "report.html")


def parse_interval(text):
    return [float(word.strip("()")) for word in text.split() if word != "to"]


def test_page_sets_the_sampled_ordinary_fit_beside_the_robust_one(tmp_path):
    idata = mark_as_refined(build_result(Y[:16]), LOG_CONTAMINATION)
    page = write_page(tmp_path, idata, build_model(Y))
    estimate, (robust, ordinary) = page.find_rows("mu")
    levels = [0.5, 0.025, 0.975]
    assert parse_interval(" ".join(estimate)) == parse_interval(robust)
    np.testing.assert_allclose(parse_interval(robust), stats.norm.ppf(levels, 0, 0.25), atol=0.06)
    expected = stats.norm.ppf(levels, 2, 17**-0.5)
    np.testing.assert_allclose(parse_interval(ordinary), expected, atol=0.08)
    assert "1 of the 17 rows of y is flagged" in page.text
    assert "An ordinary fit moves mu outside" in page.text
    assert "passes the convergence checks" in page.text
    assert len(page.sources) == 2
    for source in page.sources:
        image = imread(io.BytesIO(base64.b64decode(source.removeprefix("data:image/png;base64,"))))
        assert image[..., :3].std() > 0.05


def test_labels_stay_text_and_convergence_failures_come_first(tmp_path):
    name = "<b>$y_$"
    idata = mark_as_refined(build_result(Y[:16], 40), LOG_CONTAMINATION, name=name)
    idata["posterior"][MARKUP] = idata["posterior"]["mu"]
    model = build_model(Y, name)
    page = write_page(tmp_path, idata, model, title=MARKUP, ordinary=build_result(Y, 40))
    assert not page.tags & {"script", "b", "link"}
    assert page.find_rows(MARKUP)[1][0] == "34"
    assert f"{MARKUP}\nThe fit has not converged" in page.text
    assert "The ordinary fit has not converged" in page.text
    assert "<b>" not in sp.summary(idata, model)._repr_html_()


def test_ordinary_fit_keeps_the_case_weights(tmp_path):
    weights = np.r_[np.ones(16), 4]
    with pm.Model() as model:
        sp.Holder("y", pm.Normal.dist(pm.Flat("mu")), observed=Y, case_weights=weights)
    idata = mark_as_refined(build_result(Y[:16], 1000), LOG_CONTAMINATION)
    _, (_, ordinary) = write_page(tmp_path, idata, model).find_rows("mu")
    assert parse_interval(ordinary)[0] == pytest.approx(np.average(Y, weights=weights), abs=0.05)


def test_clean_fit_needs_no_ordinary_fit(tmp_path):
    idata = mark_as_refined(build_result(Y[:16]), LOG_CONTAMINATION[:16])
    page = write_page(tmp_path, idata, build_model(Y[:16]))
    assert "None of the 16 rows of y is flagged" in page.text
    assert len(page.find_rows("mu")) == 1


def test_impossible_value_rules_out_an_ordinary_fit(tmp_path):
    with pm.Model() as model:
        sp.Holder("y", pm.Poisson.dist(pm.Flat("mu") + 3), observed=[2, 3, 4, 3, np.nan, -999])
    idata = mark_as_refined(build_result(Y[:16], 200), LOG_CONTAMINATION[-6:])
    page = write_page(tmp_path, idata, model)
    assert page.find_rows("5")[0][::2] == ["-999", "impossible value"]
    assert "no ordinary fit" in page.text


def test_page_shows_the_selected_elements_only(tmp_path):
    with pm.Model(coords={"site": ["a", "b"]}) as model:
        pm.Normal("y", pm.Normal("mu", dims="site").mean() + pm.Normal("nu"), observed=Y)
    noise = draw_normal_mean(Y[:16], 200)
    groups = {"posterior": {"mu": np.stack([noise, noise], axis=-1), "nu": noise}}
    idata = from_dict(groups, coords={"site": ["a", "b"]}, dims={"mu": ["site"]})
    result = sp.summary(idata, model, var_names=["~nu"], coords={"site": ["b"]})
    result.to_html(tmp_path / "report.html", ordinary=idata)
    page = Page(tmp_path / "report.html")
    assert [len(page.find_rows(name)) for name in ("mu[a]", "mu[b]", "nu")] == [0, 2, 0]
    assert "Not shown: nu" in page.text

    with pytest.raises(ValueError, match="existing directory"):
        result.to_html(tmp_path / "absent" / "report.html")
    with pytest.raises(TypeError, match="without its model"):
        result.to_html(tmp_path / "report.html", ordinary=(idata, model))


def test_outlying_group_is_listed(tmp_path):
    y = np.r_[0, 0.5, 9][:, None] + quantiles(4)
    sites = ["a", "b", MARKUP]
    with pm.Model(coords={"site": sites}) as model:
        effect = pm.Normal("effect", 0, pm.HalfNormal("tau"), dims="site")
        sp.Holder("y", pm.Normal.dist(effect[:, None]), observed=y)
    noise = draw_normal_mean(y[0], 200)
    draws = {"effect": y.mean(axis=1) + noise[..., None], "tau": np.exp(noise)}
    ordinary = from_dict({"posterior": draws}, coords={"site": sites}, dims={"effect": ["site"]})
    idata = mark_as_refined(ordinary.copy(), np.full(12, -np.inf))
    groups = {"effect": {"axis": 0, "threshold": 0.01, "outliers": [2]}}
    idata["posterior"].attrs["scoreprior"] = json.dumps(read_record(idata) | {"groups": groups})
    idata["group_effects"] = xr.Dataset(
        {
            "effect_observed": (["group", "element"], [[0], [0.5], [9]]),
            "effect_expected": (["group", "element"], np.full((3, 1), 0.25)),
            "effect_probability": ("group", [0.6, 0.6, 2 * stats.norm.sf(5)]),
        }
    )
    page = write_page(tmp_path, idata, model, ordinary=ordinary)
    assert "1 of the 3 groups of effect is flagged" in page.text
    assert page.find_rows(MARKUP) == [["9", "0.25", "5.0", "over 99%"]]


def test_data_with_imputed_values_are_not_listed_as_estimates(tmp_path):
    with pm.Model() as model, pytest.warns(ImputationWarning):
        pm.Normal("y", pm.Flat("mu"), observed=[0, np.nan, 1])
    mu = draw_normal_mean([0, 1], 200)
    draws = {"mu": mu, "y_unobserved": mu[..., None], "y": np.stack([0 * mu, mu, 0 * mu + 1], -1)}
    page = write_page(tmp_path, from_dict({"posterior": draws}), model)
    assert [len(page.find_rows(name)) for name in ("mu", "y[0]")] == [1, 0]


def test_sensitivity_shows_the_range_of_the_exact_medians(tmp_path):
    y, mu = 0.4 + quantiles(12), np.linspace(-2, 3, 50_001)
    log_likelihood = stats.norm.logpdf(mu, y.mean(), 12**-0.5)
    with pm.Model() as model:
        pm.Normal("y", sp.SymmetricLomax("mu"), observed=y)
    idata = draw_from_grid(log_likelihood - 2 * np.log1p(abs(mu)), 8000, mu=mu)
    factors, variable, medians, _ = write_page(tmp_path, idata, model).find_rows("mu")[-1]
    expected = []
    for scale in parse_interval(factors):
        weights = special.softmax(log_likelihood - 2 * np.log1p(abs(mu) / scale))
        expected.append(np.interp(0.5, weights.cumsum(), mu))
    assert variable == "mu"
    assert expected[1] - expected[0] > 0.1
    np.testing.assert_allclose(parse_interval(medians), expected, atol=0.025)


def test_ordinary_model_has_the_ordinary_logp_and_leaves_the_original_unchanged():
    with pm.Model() as model:
        mu = pm.Flat("mu")
        sp.Holder("y", pm.Normal.dist(mu), observed=np.r_[Y, np.nan], weight=2)
        sp.holder_potential("counts", pm.Poisson.dist(mu), [1, 2, 40])

    def compute_logp(model):
        return model.compile_logp(mode=INTERPRET_WITH_REWRITES)({"mu": np.array(0.5)})

    before = compute_logp(model)
    expected = stats.norm.logpdf(Y, 0.5).sum() + stats.poisson.logpmf([1, 2, 40], 0.5).sum()
    assert compute_logp(build_ordinary_model(model)) == pytest.approx(expected)
    assert compute_logp(model) == before


@given(st.floats(-1e6, 1e6), st.floats(-30, 30))
def test_rounding_error_is_small_beside_the_uncertainty(ratio, log_uncertainty):
    uncertainty = 10**log_uncertainty
    text = format_to_precision(ratio * uncertainty, uncertainty)
    assert abs(float(text.replace(",", "")) / uncertainty - ratio) <= 0.0501
    assert len(text) < 24
