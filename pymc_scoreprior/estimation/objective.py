"""One compiled log posterior that the search, the pilot runs and the chains share."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

import numpy as np
import pytensor
import pytensor.tensor as pt
from pymc.blocking import DictToArrayBijection, RaveledVars
from pymc.logprob.basic import transformed_conditional_logp
from pymc.model.core import BaseModel
from pymc.pytensorf import rewrite_pregrad
from pytensor.graph import Variable, ancestors
from pytensor.tensor import TensorVariable

from pymc_scoreprior.contamination.likelihood import split_rows, sum_contaminated_logp
from pymc_scoreprior.estimation.compilation import compile_flat_function
from pymc_scoreprior.estimation.coordinates import Linearisation
from pymc_scoreprior.graph.tensors import INTERPRET_WITH_REWRITES
from pymc_scoreprior.likelihood.discovery import Likelihood
from pymc_scoreprior.likelihood.rows import mask_rows
from pymc_scoreprior.priors.transforms import SinhTransform

type ScoreForm = Literal["penalised_logp", "unpenalised_logp"]

# Up to this many parameters, curvature and covariance are full matrices.
MAX_DENSE_SIZE = 30


@dataclass(frozen=True)
class TargetSettings:
    """Everything but the parameters that an `Objective` depends on. Keys are variable names."""

    log_contamination: Mapping[str, np.ndarray] = field(default_factory=dict)
    """The log contamination density of each row. By default every row is an inlier."""
    learning_rates: Mapping[str, float] = field(default_factory=dict)
    """By default a score has its `weight`, and a likelihood has 1."""
    score_form: ScoreForm | None = "penalised_logp"
    """`None` puts the likelihood in place of each score."""
    prior_weight: float = 1.0
    root_prior_weight: float = 1.0
    """A further factor on the priors that depend on no other free variable."""
    ignores_impossible_rows: bool = False
    """Whether rows of zero density are dropped, so that a fit can start despite them."""


class _RowInputs(NamedTuple):
    """The inputs of one likelihood: a mask, the fields of `RowSplit` and the learning rate."""

    is_used: TensorVariable
    is_inlier: TensorVariable
    uncertain_rows: TensorVariable
    log_contamination: TensorVariable
    learning_rate: TensorVariable

    def sum_logp(
        self,
        log_q: TensorVariable,
        ignores_impossible_rows: TensorVariable,
        case_weights: np.ndarray | None = None,
    ) -> TensorVariable:
        is_counted = self.is_inlier & ((log_q > -np.inf) | ~ignores_impossible_rows)
        return self.learning_rate * sum_contaminated_logp(
            log_q, is_counted, self.uncertain_rows, self.log_contamination, case_weights
        )


class Objective:
    """The log posterior of a flat, unconstrained vector, compiled once for all `TargetSettings`.

    Parameters
    ----------
    model, start
        The model, and a point that gives the shapes of its value variables.
    likelihoods
        The model's `Holder` terms, after `substitute_value_vars`.
    scored_names
        The likelihoods whose score is compiled, in each of `score_forms`.
    has_prior, has_gradient
        Whether the prior and the gradient are compiled. Without the gradient, zeros are returned.
    """

    def __init__(
        self,
        model: BaseModel,
        likelihoods: Sequence[Likelihood],
        start: dict[str, np.ndarray],
        *,
        scored_names: Collection[str] = (),
        score_forms: Sequence[ScoreForm] = ("penalised_logp",),
        has_prior: bool = True,
        has_gradient: bool = True,
        **compile_kwargs: Any,
    ) -> None:
        self.model, self.has_gradient = model, has_gradient
        self.has_series = any(each.series is not None for each in likelihoods)
        self._score_forms = score_forms
        start = {value.name: start[value.name] for value in model.value_vars}
        flat_start, self.layout = DictToArrayBijection.map(start)
        self.start = flat_start.astype(float)
        self.observed_masks: dict[str, np.ndarray] = {}
        self._score_weights = {
            each.name: float(each.learning_rate.get_value())
            for each in likelihoods
            if each.name in scored_names
        }

        root_weight, conditional_weight = pt.dscalar(), pt.dscalar()
        ignores_impossible_rows = pt.scalar(dtype=bool)
        inputs = [root_weight, conditional_weight, ignores_impossible_rows]
        terms = []
        if has_prior:
            free_rvs = set(model.free_RVs)
            prior_logps = build_pointwise_logps(model, model.free_RVs)
            for rv, logp in zip(model.free_RVs, prior_logps, strict=True):
                has_parent = not free_rvs.isdisjoint(ancestors(rv.owner.inputs))
                terms.append((conditional_weight if has_parent else root_weight) * logp.sum())

        def create_row_inputs(name: str, observed_mask: np.ndarray) -> _RowInputs:
            self.observed_masks[name] = observed_mask
            mask_type = pt.TensorType("bool", observed_mask.shape)
            row_inputs = _RowInputs(
                mask_type(), mask_type(), pt.lvector(), pt.dvector(), pt.dscalar()
            )
            inputs.extend(row_inputs)
            return row_inputs

        for each in likelihoods:
            rows = create_row_inputs(each.name, each.get_counted_mask().ravel())
            log_q = each.build_log_q(mask_rows(each.dist, each.data, rows.is_used)).ravel()
            terms.append(rows.sum_logp(log_q, ignores_impossible_rows, each.case_weights))
            if each.name not in scored_names:
                continue
            pseudo = each.build_pseudo_likelihood()
            for form in score_forms:
                rate = pt.dscalar()
                inputs.append(rate)
                terms.append(pt.switch(rate > 0, rate * getattr(pseudo, form), 0))
        wrapped = {each.variable for each in likelihoods}
        for rv in model.observed_RVs:
            if rv not in wrapped:
                logp = build_pointwise_logp(model, rv).ravel()
                rows = create_row_inputs(rv.name, np.ones(_count_rows(logp, model, start), bool))
                terms.append(rows.sum_logp(logp, ignores_impossible_rows))
        terms += [model.logp(vars=[term]) for term in model.potentials if term not in wrapped]

        self.graph = rewrite_pregrad(pt.add(*terms))
        gradient = pt.zeros(len(self.start))
        if has_gradient:
            parts: Any = pytensor.grad(self.graph, model.value_vars, disconnected_inputs="ignore")
            tensors = [pt.as_tensor(part, allow_xtensor_conversion=True) for part in parts]
            gradient = pt.concatenate([tensor.ravel() for tensor in tensors])
        self._dtype = flat_start.dtype
        outputs = [self.graph, gradient.astype("float64")]
        self._function = compile_flat_function(model, start, outputs, *inputs, **compile_kwargs)
        self._function.trust_input = True

        self.is_continuous = np.concatenate(
            [np.full(size, dtype.kind == "f") for _, _, size, dtype in self.layout]
        )
        self.hyperparameter_masks = self._find_hyperparameter_masks()
        self.linearisation = self._find_linearisation()

    @property
    def row_count(self) -> int:
        return int(sum(mask.sum() for mask in self.observed_masks.values()))

    @property
    def is_dense(self) -> bool:
        """Whether the model is small and its joint mode is typical of its posterior."""
        is_small = len(self.start) <= MAX_DENSE_SIZE
        return self.has_gradient and is_small and not self.hyperparameter_masks

    def bind(self, settings: TargetSettings) -> Target:
        """Return the log posterior under `settings`."""
        arguments = [
            np.array(settings.prior_weight * settings.root_prior_weight, dtype=float),
            np.array(settings.prior_weight, dtype=float),
            np.array(settings.ignores_impossible_rows),
        ]
        for name, observed_mask in self.observed_masks.items():
            log_contamination = settings.log_contamination.get(name, -np.inf)
            log_contamination = np.where(observed_mask, log_contamination, np.inf)
            uses_score = name in self._score_weights and settings.score_form is not None
            if uses_score:
                log_contamination[:] = np.inf
            rate = settings.learning_rates.get(name, self._score_weights[name] if uses_score else 1)
            is_used = log_contamination < np.inf
            arguments += [is_used, *split_rows(log_contamination), np.array(rate, dtype=float)]
            for form in self._score_forms if name in self._score_weights else ():
                arguments.append(np.array(rate if form == settings.score_form else 0, dtype=float))
        return Target(self, settings, arguments)

    def evaluate(self, x: np.ndarray, arguments: list) -> tuple[float, np.ndarray]:
        value, gradient = self._function(np.ascontiguousarray(x, self._dtype), *arguments)
        if -np.inf < float(value) + gradient @ gradient < np.inf:
            return float(value), np.array(gradient)
        return -np.inf, np.zeros(len(x))

    def unravel(self, x: np.ndarray) -> dict[str, np.ndarray]:
        """Return the flat vector `x` as a dictionary of value variables."""
        return DictToArrayBijection.rmap(RaveledVars(x, self.layout))

    def ravel(self, point: Mapping[str, np.ndarray]) -> np.ndarray:
        """Return a dictionary of value variables as a flat vector."""
        parts = [np.ravel(point[value.name]) for value in self.model.value_vars]
        return np.concatenate(parts, dtype=float)

    def get_mask(self, rv: Variable) -> np.ndarray:
        """Return whether each coordinate of the flat vector belongs to `rv`."""
        name = self.model.rvs_to_values[rv].name
        return np.concatenate([np.full(size, key == name) for key, _, size, _ in self.layout])

    def _find_hyperparameter_masks(self) -> list[np.ndarray]:
        """Return a mask for each free variable in another's prior, nearest the data first."""
        free_rvs = self.model.free_RVs
        parents = set(ancestors([x for rv in free_rvs for x in rv.owner.inputs]))
        return [self.get_mask(rv) for rv in reversed(free_rvs) if rv in parents]

    def _find_linearisation(self) -> Linearisation:
        widths = np.zeros(len(self.start))
        for rv in self.model.free_RVs:
            transform = self.model.rvs_to_transforms[rv]
            if isinstance(transform, SinhTransform):
                widths[self.get_mask(rv)] = transform.width
        return Linearisation(np.flatnonzero(widths), widths[widths > 0])


@dataclass(frozen=True, eq=False)
class Target:
    """An `Objective` under one `TargetSettings`."""

    objective: Objective
    settings: TargetSettings
    arguments: list[np.ndarray]

    def __call__(self, x: np.ndarray) -> tuple[float, np.ndarray]:
        """Return the log density and its gradient, or `-inf` where either is not finite."""
        return self.objective.evaluate(x, self.arguments)

    def compute_logp(self, points: np.ndarray) -> np.ndarray:
        """Return the log density at each row of `points`."""
        return np.array([self(x)[0] for x in points])


def build_pointwise_logps(model: BaseModel, rvs: Sequence[Any]) -> list[TensorVariable]:
    """Return `model.logp(rvs, sum=False)`, which itself would build every `Holder`'s score."""
    needed = set(ancestors(rvs))
    values = {rv: value for rv, value in model.rvs_to_values.items() if rv in needed}
    transforms = {rv: model.rvs_to_transforms[rv] for rv in values}
    logps = transformed_conditional_logp(rvs, rvs_to_values=values, rvs_to_transforms=transforms)
    return [pt.as_tensor(logp, allow_xtensor_conversion=True) for logp in logps]


def build_pointwise_logp(model: BaseModel, term: Any) -> TensorVariable:
    """Return the log density of one random variable or potential, without summing it."""
    if term in model.potentials:
        return pt.as_tensor(model.replace_rvs_by_values([term])[0], allow_xtensor_conversion=True)
    return build_pointwise_logps(model, [term])[0]


def _count_rows(logp: TensorVariable, model: BaseModel, start: dict[str, np.ndarray]) -> int:
    """Return the length of `logp`, which for a `CustomDist` can differ from that of its data."""
    if logp.type.shape[0] is not None:
        return logp.type.shape[0]
    function = model.compile_fn(
        logp, inputs=model.value_vars, mode=INTERPRET_WITH_REWRITES, on_unused_input="ignore"
    )
    with np.errstate(all="ignore"):
        return len(function(start))
