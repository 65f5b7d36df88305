"""Helpers shared by the tests of the priors."""

import numpy as np
import pymc as pm
from scipy import stats

from pymc_scoreprior.graph.tensors import INTERPRET_WITH_REWRITES

UNCOMPILED = INTERPRET_WITH_REWRITES


def evaluate_tensor(tensor):
    return pm.pytensorf.compile([], tensor, mode=UNCOMPILED)()


def evaluate_with_checks(tensor):
    """Evaluate without the rewrite that turns a failed parameter check into -inf."""
    return tensor.eval(mode=UNCOMPILED)


def draw_values(rv, **kwargs):
    return pm.draw(rv, random_seed=1, mode=UNCOMPILED, **kwargs)


def compute_symmetric_cdf(x, mu=0, scale=1, alpha=1):
    return 0.5 + 0.5 * np.sign(x - mu) * stats.lomax.cdf(np.abs(x - mu), alpha, scale=scale)


def compute_symmetric_logpdf(x, mu=0, scale=1, alpha=1):
    return stats.lomax.logpdf(np.abs(x - mu), alpha, scale=scale) - np.log(2)


def assert_follows(draws, cdf):
    assert stats.kstest(np.ravel(draws), cdf).pvalue > 1e-4


def evaluate_logp(rv, value):
    return evaluate_tensor(pm.logp(rv, np.float64(value)))


def compute_constrained_values(model, point):
    """The free variables on their own scale, at a point on the sampler's."""
    outputs = model.replace_rvs_by_values(model.free_RVs)
    function = model.compile_fn(
        outputs, inputs=model.value_vars, mode=UNCOMPILED, on_unused_input="ignore"
    )
    return dict(zip([rv.name for rv in model.free_RVs], function(point), strict=True))
