"""DIC and leave-one-out for a Normal mean with a flat prior, where both have closed forms."""

import numpy as np
import pytest
from arviz_base import from_dict
from scipy import signal, stats

from case_studies.galaxy.criteria import LeaveOneOut, compute_dic

Y = np.array([-1.3, -0.9, -0.4, -0.1, 0.0, 0.2, 0.5, 0.6, 1.1, 1.4])


def simulate_draws(y, rng):
    noise = signal.lfilter([0.6], [1, -0.8], rng.normal(size=(2, 1100)))[:, 100:]
    mu = y.mean() + noise / np.sqrt(len(y))
    groups = {"posterior": {"mu": mu}, "log_likelihood": {"y": stats.norm.logpdf(y, mu[..., None])}}
    return from_dict(groups, dims={"y": ["observation"]})


def compute_exact_dic(y):
    mean = (stats.norm.logpdf(y, y.mean()) - 0.5 / len(y)).sum()
    return -4 * mean + 2 * stats.norm.logpdf(y, y.mean(), np.sqrt(1 + 1 / len(y))).sum()


def compute_exact_loo(y):
    others = len(y) - 1
    return stats.norm.logpdf(y, (y.sum() - y) / others, np.sqrt(1 + 1 / others)).sum()


@pytest.mark.parametrize(
    ("estimate", "exact"),
    [
        (lambda draws: compute_dic(draws["log_likelihood"]["y"]), compute_exact_dic),
        (lambda draws: LeaveOneOut(draws).sum_reliable_terms(), compute_exact_loo),
    ],
    ids=["DIC", "LOO"],
)
def test_the_value_is_right_and_its_error_is_the_spread_of_repeats(estimate, exact):
    rng = np.random.default_rng(0)
    values, errors = np.transpose([estimate(simulate_draws(Y, rng)) for _ in range(60)])
    assert abs(values.mean() - exact(Y)) < 4 * stats.sem(values)
    # The standard deviation of 60 repeats is itself uncertain by 9%.
    assert errors.mean() == pytest.approx(values.std(ddof=1), rel=0.3)


def test_an_observation_that_moves_the_posterior_is_unreliable():
    draws = simulate_draws(np.append(Y, 25), np.random.default_rng(0))
    assert len(Y) in LeaveOneOut(draws).unreliable
