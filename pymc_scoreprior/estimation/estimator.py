"""Find the optimum of a model's score, and differentiate the estimates at it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pytensor.tensor as pt
from pymc.model.core import BaseModel
from pytensor.graph import graph_inputs

from pymc_scoreprior.estimation.compilation import compile_flat_function, select_compile_mode
from pymc_scoreprior.estimation.objective import Objective, TargetSettings, build_pointwise_logp
from pymc_scoreprior.estimation.optimise import (
    compute_curvature,
    compute_whitening_basis,
    maximise_objective,
)
from pymc_scoreprior.estimation.search import (
    draw_subsets,
    drop_repeated_maxima,
    find_local_maxima,
    fit_likelihood,
)
from pymc_scoreprior.integrals.dispatch import has_costly_integral
from pymc_scoreprior.likelihood.discovery import Likelihood, find_likelihoods, require_holder
from pymc_scoreprior.likelihood.penalties import PENALTY_SETTINGS

type ArrayFunction = Callable[[np.ndarray], np.ndarray]

# The curvature is a full matrix, and costs two gradients for each parameter.
_MAX_PARAMETER_COUNT = 1000
_MAX_INTERPRETED_PARAMETERS, _MAX_INTERPRETED_ROWS = 5, 2000
# The number of random subsets that start a search, for small and for large or hierarchical models.
_SUBSET_COUNT, _LARGE_MODEL_SUBSET_COUNT = 32, 6
# The number of distinct maxima of the penalised score that are tried as starts.
_MAX_OPTIMUM_COUNT = 8
# Newton's method converges quadratically from the maximum that L-BFGS finds, if it is smooth.
_MAX_NEWTON_ITERATIONS = 6
# A whitened direction with less curvature than this is flat, so a parameter is unidentified.
_MIN_CURVATURE = 1e-3
# The correction for leverage multiplies a row's error by at most 10.
_MAX_LEVERAGE = 0.9


@dataclass(frozen=True)
class _Resolution:
    """The steps of first and second differences, and Newton's tolerance, in standard errors."""

    step: float
    second_step: float
    tolerance: float


# Each step balances rounding error, which falls with it, against truncation error.
_RESOLUTIONS = {
    "float64": _Resolution(step=1e-3, second_step=1e-3, tolerance=1e-6),
    "float32": _Resolution(step=0.02, second_step=0.1, tolerance=1e-2),
}


class NoOptimumError(ValueError):
    """The score has no optimum that describes the data."""


@dataclass(frozen=True)
class Optimum:
    """A strict local maximum of the objective, in the sampler's unconstrained coordinates."""

    x: np.ndarray
    basis: np.ndarray
    """Its columns are directions along which the objective has unit curvature."""
    resolution: _Resolution

    def compute_derivatives(self, function: ArrayFunction) -> np.ndarray:
        """Return the derivative of `function` along each direction, on the first axis."""
        offsets = self.resolution.step * self.basis.T
        differences = [function(self.x + each) - function(self.x - each) for each in offsets]
        return np.array(differences, float) / (2 * self.resolution.step)

    def compute_laplacian(self, function: ArrayFunction) -> np.ndarray:
        """Return the sum of the second derivatives of `function` along the directions."""
        centre, step = function(self.x), self.resolution.second_step
        total = np.zeros(centre.shape)
        for offset in step * self.basis.T:
            total += function(self.x + offset) + function(self.x - offset) - 2 * centre
        return total / step**2

    def whiten_basis(self, curvature: np.ndarray) -> Self | None:
        """Return a copy whose basis whitens `curvature`, unless that is not positive definite."""
        if not np.isfinite(curvature).all():
            return None
        eigenvalues, eigenvectors = np.linalg.eigh(curvature)
        if eigenvalues[0] < _MIN_CURVATURE:
            return None
        return replace(self, basis=self.basis @ eigenvectors / np.sqrt(eigenvalues))


def _is_small(likelihoods: Sequence[Likelihood], parameter_count: int) -> bool:
    """Return whether a search takes less time in the interpreter than compilation does."""
    return (
        parameter_count <= _MAX_INTERPRETED_PARAMETERS
        and sum(each.get_values().size for each in likelihoods) <= _MAX_INTERPRETED_ROWS
        and not any(has_costly_integral(each.dist) for each in likelihoods)
        # The interpreter loops over the rows of a multivariate density in Python.
        and not any(each.dist.owner.op.ndim_supp for each in likelihoods)
    )


class Estimator:
    """The optimum score estimator of one model.

    Parameters
    ----------
    model
        A model whose free variables are all continuous.
    likelihoods
        Its `Holder` terms, after `substitute_value_vars`.
    will_search
        Whether `find_starts` will be called, which evaluates the objective thousands of times.
    """

    def __init__(
        self, model: BaseModel, likelihoods: Sequence[Likelihood], *, will_search: bool = True
    ) -> None:
        if model.discrete_value_vars:
            raise ValueError(
                f"{model.discrete_value_vars} are discrete and cannot be optimised. Marginalise "
                "them, or use `sample`."
            )
        if names := [each.name for each in likelihoods if each.case_weights is not None]:
            raise NotImplementedError(
                f"{names} have case weights, which a score does not take. Use `sample`."
            )
        self.model, self.likelihoods = model, likelihoods
        self._start = model.initial_point(random_seed=0)
        parameter_count = sum(value.size for value in self._start.values())
        if parameter_count > _MAX_PARAMETER_COUNT:
            raise ValueError(f"A model with over {_MAX_PARAMETER_COUNT} parameters needs `sample`.")
        is_compiled = will_search and not _is_small(likelihoods, parameter_count)
        self._objective = Objective(
            model,
            likelihoods,
            self._start,
            scored_names=[each.name for each in likelihoods],
            score_forms=["penalised_logp", "unpenalised_logp"],
            has_prior=False,
            mode=None if is_compiled else select_compile_mode(likelihoods),
        )
        self._penalised = self._objective.bind(TargetSettings())
        self._unpenalised = self._objective.bind(TargetSettings(score_form="unpenalised_logp"))
        is_single = any(value.dtype == "float32" for value in model.value_vars)
        self._resolution = _RESOLUTIONS["float32" if is_single else "float64"]

        # Without priors, only the variables that the likelihood depends on are estimated.
        used_vars = set(graph_inputs([self._objective.graph])) & set(model.value_vars)
        self._is_estimated = np.concatenate(
            [np.full(self._start[var.name].size, var in used_vars) for var in model.value_vars]
        )
        variables = model.free_RVs + model.deterministics
        graphs = {
            variable.name: graph
            for variable, graph in zip(
                variables, model.replace_rvs_by_values(variables), strict=True
            )
            if set(graph_inputs([graph])) & set(model.value_vars) <= used_vars
        }
        self._names = list(graphs)
        self._compute_variables = self.compile_function(list(graphs.values()))
        self._compute_row_terms = self.compile_function(self._build_row_terms())
        log_fractions = [
            each.build_pseudo_likelihood().log_effective_fraction
            for each in likelihoods
            if each.is_robust
        ]
        self._compute_log_fraction = self.compile_function([pt.stack([0.0, *log_fractions]).min()])

    @classmethod
    def from_model(cls, model: BaseModel) -> Self:
        """Return the estimator with the scores that `model` has."""
        likelihoods = require_holder(find_likelihoods(model))
        return cls(model, [each.substitute_value_vars(model) for each in likelihoods])

    def compile_function(self, outputs: list, *inputs: Any) -> Any:
        """Compile `outputs` as a function of the flat vector, followed by `inputs`."""
        compile_mode = select_compile_mode(self.likelihoods)
        return compile_flat_function(self.model, self._start, outputs, *inputs, mode=compile_mode)

    def unravel_point(self, x: np.ndarray) -> dict[Any, np.ndarray]:
        """Return the flat vector `x` as a dictionary by value variable."""
        point = self._objective.unravel(x)
        return {var: point[var.name] for var in self.model.value_vars}

    def _build_row_terms(self) -> list:
        """Return, for each likelihood, the objective's derivative in each row's case weight."""
        graphs = []
        for likelihood in self.likelihoods:
            observed_mask = likelihood.get_observed_mask().ravel()
            case_weights = pt.ones(len(observed_mask))
            pseudo = replace(likelihood.build_pseudo_likelihood(), case_weights=case_weights)
            terms: Any = pt.grad(likelihood.learning_rate * pseudo.unpenalised_logp, case_weights)
            graphs.append(terms[np.flatnonzero(observed_mask)])
        scored_rvs = {each.variable for each in self.likelihoods}
        ordinary_rvs = [rv for rv in self.model.observed_RVs if rv not in scored_rvs]
        return graphs + [build_pointwise_logp(self.model, rv).ravel() for rv in ordinary_rvs]

    def find_starts(self, random_seed: Any) -> list[np.ndarray]:
        """Return the highest distinct maxima of the score with its degeneracy penalty."""
        rng = np.random.default_rng(random_seed)
        likelihood_fit = fit_likelihood(self._penalised, self._objective.start)
        subset_count = _SUBSET_COUNT if self._objective.is_dense else _LARGE_MODEL_SUBSET_COUNT
        subsets = draw_subsets(self._objective, subset_count, rng)
        maxima = find_local_maxima(self._penalised, likelihood_fit, subsets, rng)
        return [maximum.x for maximum in drop_repeated_maxima(maxima)[:_MAX_OPTIMUM_COUNT]]

    def _find_nearby_optimum(self, x: np.ndarray) -> Optimum | None:
        """Return the strict local optimum of the unpenalised score near `x`, if there is one."""
        target, step = self._unpenalised, self._resolution.step
        basis = compute_whitening_basis(target, x, 1e-4 * np.eye(len(x))[:, self._is_estimated])
        x = maximise_objective(target, x, basis, tolerance=1e-7).x
        optimum = Optimum(x, compute_whitening_basis(target, x, basis), self._resolution)
        for _ in range(_MAX_NEWTON_ITERATIONS):
            curvature = compute_curvature(target, optimum.x, optimum.basis, step)
            if (whitened := optimum.whiten_basis(curvature)) is None:
                return None
            _, gradient = target(whitened.x)
            newton_step = gradient @ whitened.basis
            optimum = replace(whitened, x=whitened.x + whitened.basis @ newton_step)
            if np.linalg.norm(newton_step) < self._resolution.tolerance:
                return optimum
        return None

    def compute_inlier_fraction(self, optimum: Optimum) -> float:
        """Return the lowest of the inlier fractions that the degeneracy penalty depends on."""
        (log_fraction,) = self._compute_log_fraction(optimum.x)
        return float(np.exp(log_fraction))

    def select_optimum(self, starts: Sequence[np.ndarray], *, penalised: bool = False) -> Optimum:
        """Return the highest optimum near `starts`, ranked with the penalty if `penalised`."""
        optima = [each for each in map(self._find_nearby_optimum, starts) if each is not None]
        optima = [
            each
            for each in optima
            if self.compute_inlier_fraction(each) > PENALTY_SETTINGS.reversal_fraction
        ]
        if not optima:
            raise NoOptimumError(
                "The score has no smooth optimum that explains most of the data. Without priors, "
                "the parameters may be unidentified (group effects, separation), on a bound, at a "
                "kink or collapsed onto a few points. Use `sample`, or a smaller `gamma`."
            )
        target = self._penalised if penalised else self._unpenalised
        logps = target.compute_logp(np.array([each.x for each in optima]))
        return optima[logps.argmax()]

    def compute_estimates(self, optimum: Optimum) -> dict[str, np.ndarray]:
        """Return the free variables and deterministics that the likelihood determines."""
        values = self._compute_variables(optimum.x)
        return {name: np.array(value) for name, value in zip(self._names, values, strict=True)}

    def propagate_gradients(self, optimum: Optimum, gradients: np.ndarray) -> dict[str, np.ndarray]:
        """Return the first-order change of the estimates for each column of `gradients`.

        A column is added to the objective's gradient, in the coordinates of `optimum.basis`.
        """
        jacobian = optimum.compute_derivatives(
            lambda x: np.concatenate([value.ravel() for value in self._compute_variables(x)])
        )
        estimates = self.compute_estimates(optimum)
        ends = np.cumsum([value.size for value in estimates.values()])
        parts = np.split(gradients.T @ jacobian, ends[:-1], axis=1)
        return {
            name: part.reshape(len(part), *value.shape)
            for (name, value), part in zip(estimates.items(), parts, strict=True)
        }

    def compute_standard_errors(self, optimum: Optimum) -> dict[str, np.ndarray]:
        """Return sandwich standard errors, with the correction for leverage of HC3."""
        row_gradients = optimum.compute_derivatives(
            lambda x: np.concatenate([terms - terms.mean() for terms in self._compute_row_terms(x)])
        )
        # A row's leverage is its fraction of the curvature. The fit absorbs that much of its error.
        leverages = -optimum.compute_laplacian(lambda x: np.concatenate(self._compute_row_terms(x)))
        row_gradients /= 1 - np.clip(leverages, 0, _MAX_LEVERAGE)
        variability_root: Any = np.linalg.qr(row_gradients.T, mode="r")
        changes = self.propagate_gradients(optimum, variability_root.T)
        return {name: np.asarray(np.linalg.norm(each, axis=0)) for name, each in changes.items()}
