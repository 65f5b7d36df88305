"""Every Python example of the manual runs as it is written, and every link resolves."""

import re
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import pytest

from tests.support import assert_is_ordinary

ROOT = Path(__file__).parents[1]
PAGES = sorted(ROOT.glob("docs/*.md"))
EXAMPLE = re.compile(r"```python\n(.*?)```", re.S)
# These pages have a test of their own, which checks what their text says.
CHECKED_PAGES = [
    "getting-started.md",
    "diagnostics.md",
    "hierarchical.md",
    "time-series.md",
    "survival.md",
    "covariances.md",
]

# The manual compares with an ordinary fit to an outlier, for which this warning is right.
pytestmark = pytest.mark.filterwarnings("ignore:Estimated shape parameter")


def find_examples(page):
    return EXAMPLE.findall(page.read_text(encoding="utf-8"))


@pytest.fixture
def run_examples(tmp_path, monkeypatch):
    """Return a function that runs a page in a temporary directory, and returns its names."""
    (tmp_path / "case_studies").symlink_to(ROOT / "case_studies")
    monkeypatch.chdir(tmp_path)

    def run_page(page):
        namespace = {"__name__": "example"}
        for block in find_examples(page):
            exec(compile(block, page.name, "exec"), namespace)
        return namespace

    yield run_page
    plt.close("all")


def test_readme_prints_what_its_comments_say(run_examples, capsys):
    names = run_examples(ROOT / "README.md")
    # The exact posterior mean is 7.708, by quadrature.
    assert names["schools"].posterior["mu"].mean() == pytest.approx(7.708, abs=0.4)
    beta = names["idata"].posterior["beta"]
    np.testing.assert_allclose(beta.mean(["chain", "draw"]), [1, 2], atol=0.2)
    output = capsys.readouterr().out
    assert "not converged" not in output
    assert "scale drives the result" in output
    assert "sets aside 10 of its 60 rows" in output


def test_getting_started_gives_the_stated_results(run_examples):
    names = run_examples(ROOT / "docs" / "getting-started.md")
    assert names["summary"].converged
    assert "does not drive" in repr(names["summary"])
    assert names["idata"].posterior["slope"].median() == pytest.approx(0.11, abs=0.005)
    assert list(names["table"].query("outlier").index) == list(range(1963, 1971))


def test_diagnostics_write_a_report_of_both_fits(run_examples):
    names = run_examples(ROOT / "docs" / "diagnostics.md")
    assert names["ordinary"].posterior["slope"].median() == pytest.approx(0.47, abs=0.03)
    report = Path("report.html").read_text(encoding="utf-8")
    assert "8 of the 24 rows of calls are flagged" in report


def test_outlying_subject_leaves_the_population(run_examples):
    names = run_examples(ROOT / "docs" / "hierarchical.md")
    posterior = names["idata"].posterior
    assert names["subjects"].query("outlier").index.tolist() == ["331"]
    assert 24 < posterior["1|Subject_sigma"].median() < 35
    assert posterior["1|Subject"].sel(Subject__factor_dim="331").median() > 400


def test_time_series_name_the_spikes(run_examples):
    names = run_examples(ROOT / "docs" / "time-series.md")
    assert 770 in names["days"].index
    assert 771 not in names["days"].index
    assert {1890, 1925, 1950} <= set(names["years"].index) <= {1890, 1925, 1929, 1930, 1950}


def test_survival_agrees_with_survreg(run_examples):
    idata = run_examples(ROOT / "docs" / "survival.md")["idata"]
    assert_is_ordinary(idata, "time")
    medians = [idata.posterior[name].median() for name in ["log_scale", "effect", "shape"]]
    np.testing.assert_allclose(medians, [5.88, 0.396, 1.32], atol=0.02)


def test_covariances_flag_the_swapped_row(run_examples):
    names = run_examples(ROOT / "docs" / "covariances.md")
    assert names["people"].index.tolist() == [11]
    correlation = names["idata"].posterior["cov_corr"].median(["chain", "draw"])[0, 1]
    assert correlation == pytest.approx(names["davis"].drop(11).corr().iloc[0, 1], abs=0.03)
    assert names["table_idata"].posterior["mean"].median() == pytest.approx(39.83, abs=0.005)


@pytest.mark.parametrize(
    "page",
    [page for page in PAGES if find_examples(page) and page.name not in CHECKED_PAGES],
    ids=lambda page: page.name,
)
def test_examples_run(run_examples, page):
    run_examples(page)


def test_links_resolve():
    for page in [ROOT / "README.md", *PAGES]:
        for target in re.findall(r"\]\((?!http)([^)#]+)", page.read_text(encoding="utf-8")):
            assert (page.parent / target).exists(), f"{page.name} links to {target}"
