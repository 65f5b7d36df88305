"""`influence`: the influence function of the optimum score estimator."""

from typing import Any, Literal

import numpy as np
import pymc as pm
import pytensor.tensor as pt
import xarray as xr
from pymc.model.core import BaseModel
from pytensor.tensor import TensorVariable

from pymc_scoreprior.estimation.estimator import Estimator
from pymc_scoreprior.estimation.expected_score import (
    build_expected_log_q,
    fix_at_optimum,
    whiten_expected_curvature,
)
from pymc_scoreprior.likelihood.discovery import Likelihood, find_likelihoods, select_likelihood
from pymc_scoreprior.likelihood.labels import build_dataset
from pymc_scoreprior.likelihood.pseudo_likelihood import PseudoLikelihood

type Distribution = Literal["model", "empirical"]


def _build_new_row_term(
    likelihood: Likelihood, log_q: TensorVariable, value: TensorVariable, row: int
) -> TensorVariable:
    """Return the objective's derivative in the case weight of a new observation `value`.

    The new observation has the distribution of `row`. `log_q` holds the other rows' log densities.
    """
    pseudo = likelihood.build_pseudo_likelihood(
        pt.broadcast_to(value, likelihood.get_values().shape)
    )
    observed_mask = likelihood.get_observed_mask()
    log_integral = pt.broadcast_to(pseudo.log_integral, observed_mask.shape).ravel()
    case_weights = pt.as_tensor(np.append(np.ones(observed_mask.size), 0))
    extended = PseudoLikelihood(
        likelihood.score,
        None,
        pt.as_tensor(np.append(observed_mask, True)),
        pt.concatenate([log_q, pseudo.log_q.ravel()[row, None]]),
        pt.concatenate([log_integral, log_integral[row, None]]),
        case_weights,
    )
    terms: Any = pt.grad(likelihood.learning_rate * extended.unpenalised_logp, case_weights)
    return terms[-1]


class InfluenceFunction:
    """The influence function of `estimate`. The arguments are those of `influence`.

    `fitted` is the likelihood that gains an observation, at the estimate, and `row` is `at` as a
    non-negative index.
    """

    def __init__(
        self,
        model: BaseModel,
        at: int,
        var_name: str | None,
        distribution: Distribution,
        random_seed: Any,
    ) -> None:
        if distribution not in ("model", "empirical"):
            raise ValueError(f'`distribution` must be "model" or "empirical": {distribution!r}.')
        likelihood = select_likelihood(find_likelihoods(model), var_name)
        likelihood = likelihood.substitute_value_vars(model)
        observed_mask = likelihood.get_observed_mask()
        if not -observed_mask.size <= at < observed_mask.size:
            raise ValueError(f"`at` is {at}, but there are only {observed_mask.size} observations.")
        self.row, self._row_count = at % observed_mask.size, observed_mask.sum()

        self._estimator = estimator = Estimator.from_model(model)
        self._optimum = estimator.select_optimum(estimator.find_starts(random_seed))
        self.fitted = fix_at_optimum(estimator, self._optimum, likelihood)
        if distribution == "model":
            rng = np.random.default_rng(random_seed)
            log_q = build_expected_log_q(likelihood, self.fitted, rng)
            self._optimum = whiten_expected_curvature(
                estimator, self._optimum, {likelihood.name: log_q}, rng
            )
        else:
            log_q = likelihood.build_pseudo_likelihood().log_q
        self._compute_log_q = estimator.compile_function([log_q.ravel()])

        log_q_input, value = pt.dvector(), pt.tensor(shape=get_event_shape(likelihood))
        term = _build_new_row_term(likelihood, log_q_input, value, self.row)
        self._compute_term = estimator.compile_function([term], log_q_input, value)

    def __call__(self, values: np.ndarray) -> dict[str, np.ndarray]:
        """Return the influence of each of `values` on each variable, along a new first axis."""

        def compute_terms(x: np.ndarray) -> np.ndarray:
            (log_q,) = self._compute_log_q(x)
            return np.ravel([self._compute_term(x, log_q, value) for value in values])

        gradients = self._row_count * self._optimum.compute_derivatives(compute_terms)
        return self._estimator.propagate_gradients(self._optimum, gradients)


def get_event_shape(likelihood: Likelihood) -> tuple[int, ...]:
    """Return the shape of one observation."""
    return likelihood.get_values().shape[likelihood.get_observed_mask().ndim :]


@np.errstate(all="ignore")
def influence(
    values: Any,
    model: BaseModel | None = None,
    *,
    at: int = 0,
    var_name: str | None = None,
    distribution: Distribution = "model",
    random_seed: Any = 0,
) -> xr.Dataset:
    """Return the influence function of `estimate` (Kanamori and Fujisawa, section 5.2).

    It is the change in each estimate per unit of probability that is moved to a value.

    Parameters
    ----------
    values
        The values of the new observation, with one row each for a multivariate likelihood.
    model, random_seed
        As for `estimate`.
    at
        The position of the observation whose predictors the new one shares.
    var_name
        The likelihood that gains the observation, if there are several.
    distribution : {"model", "empirical"}
        The distribution that the probability is moved from. The paper's definition uses the fitted
        model. With "empirical" it is the data, outliers included: one more observation among ``n``
        then changes the estimate by about the result divided by ``n``.

    Returns
    -------
    xarray.Dataset
        The variables of `estimate`, along a dimension ``value``.
    """
    model = pm.modelcontext(model)
    event_shape = get_event_shape(select_likelihood(find_likelihoods(model), var_name))
    values = np.atleast_1d(np.asarray(values, float))
    if values.shape[1:] != event_shape or np.isnan(values).any():
        raise ValueError(f"`values` must be numbers in an array of shape {('m', *event_shape)}.")
    changes = InfluenceFunction(model, at, var_name, distribution, random_seed)(values)
    return build_dataset(model, changes, "value", np.arange(len(values)) if event_shape else values)
