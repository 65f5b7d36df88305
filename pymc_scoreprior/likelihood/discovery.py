"""Find the likelihoods of a model, in a form that inference and analysis can evaluate."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import cast

import numpy as np
import pytensor
import pytensor.tensor as pt
from pymc.distributions.shape_utils import change_dist_size
from pymc.logprob.utils import replace_rvs_by_values
from pymc.model.core import BaseModel
from pymc.pytensorf import collect_default_updates, floatX
from pytensor.compile import SharedVariable
from pytensor.graph import (
    FunctionGraph,
    Variable,
    graph_replace,
    rewrite_graph,
)
from pytensor.tensor import TensorVariable

from pymc_scoreprior.graph.distributions import validate_distribution
from pymc_scoreprior.graph.parents import set_inlining
from pymc_scoreprior.graph.tensors import INTERPRET
from pymc_scoreprior.likelihood.default_gamma import has_many_latent_effects
from pymc_scoreprior.likelihood.defaults import WEIGHT_SUFFIX, Settings
from pymc_scoreprior.likelihood.holder import HolderRV
from pymc_scoreprior.likelihood.model_graph import rebind_to_model
from pymc_scoreprior.likelihood.pseudo_likelihood import (
    NEGLIGIBLE_GAMMA,
    PseudoLikelihood,
    build_log_densities,
    describe_resolution,
)
from pymc_scoreprior.likelihood.resolution import DataResolution
from pymc_scoreprior.likelihood.rows import build_row_logp, find_observed_rows
from pymc_scoreprior.likelihood.series import (
    Autoregression,
    find_dependent_rows,
    parse_autoregression,
)
from pymc_scoreprior.likelihood.validation import validate_predictors
from pymc_scoreprior.scores.holder_scores import GammaScore, HolderScore
from pymc_scoreprior.scores.terms import build_observed_mask

_ORDINARY = Settings(GammaScore(0), 1.0, is_learning_rate_fixed=True, has_default_settings=False)


@dataclass(frozen=True)
class Likelihood:
    """One likelihood of a model. Its resolution is that of the data when it was found."""

    variable: TensorVariable
    dist: TensorVariable
    data: TensorVariable
    data_resolution: DataResolution | None
    score: HolderScore
    learning_rate: SharedVariable
    is_learning_rate_fixed: bool
    has_default_settings: bool
    """Whether ``score``, ``gamma`` and ``weight`` were all left out."""
    has_many_latent_effects: bool
    """Whether ``dist`` has so many free parameters that the score at gamma 0.5 is biased."""
    case_weights: np.ndarray | None
    """The factor on each row's log density, flattened."""
    series: Autoregression | None
    """The parameters of a series. Its ``dist`` is that of each value given the earlier ones."""

    @property
    def name(self) -> str:
        return str(self.variable.name)

    @property
    def is_robust(self) -> bool:
        return self.score.gamma >= NEGLIGIBLE_GAMMA

    def get_values(self) -> np.ndarray:
        return self.data.eval(mode=INTERPRET)

    def get_observed_mask(self) -> np.ndarray:
        """Return whether each observation has a value that is not missing."""
        return find_observed_rows(self.dist, self.get_values())

    def get_counted_mask(self) -> np.ndarray:
        """Return whether each row adds to the likelihood: it has a value, a weight and its lags."""
        observed_mask = self.get_observed_mask()
        if self.series is not None:
            return observed_mask & ~find_dependent_rows(~observed_mask, self.series.order)
        return observed_mask & (self.get_case_weights() > 0).reshape(observed_mask.shape)

    def get_case_weights(self) -> np.ndarray:
        if self.case_weights is None:
            return np.ones(self.get_observed_mask().size)
        return self.case_weights

    def get_effective_weights(self) -> np.ndarray:
        """Return the case weights, scaled to sum to Kish's effective sample size."""
        weights = self.get_case_weights() * self.get_observed_mask().ravel()
        return weights * weights.sum() / (weights @ weights)

    def substitute_value_vars(self, model: BaseModel, values: dict | None = None) -> Likelihood:
        """Return the likelihood as a graph of `values`, by default the model's value variables."""
        transforms = model.rvs_to_transforms if values is None else None
        known = model.rvs_to_values | (values or {})
        tensors = replace_rvs_by_values(
            [self.dist, *(self.series or ())], rvs_to_values=known, rvs_to_transforms=transforms
        )
        # The operations of `pymc.dims` have no gradients.
        graph = FunctionGraph(outputs=tensors, copy_inputs=False)
        rewrite_graph(graph, ["lower_xtensor"])
        dist, *parameters = cast(list[TensorVariable], graph.outputs)
        return replace(self, dist=dist, series=Autoregression(*parameters) if parameters else None)

    def build_log_q(self, data: TensorVariable | None = None) -> TensorVariable:
        """Return the ordinary log density of each row, of the data or of others in their place."""
        data = self.data if data is None else data
        return build_row_logp(self.dist, data, self.data_resolution, self.get_values())

    def build_pseudo_likelihood(self, data: TensorVariable | None = None) -> PseudoLikelihood:
        """Return the pseudo-likelihood of the data, or of others in their place."""
        data = self.data if data is None else data
        if self.series is not None:
            data = pt.switch(self.get_counted_mask(), data, np.nan)
        resolution = self.data_resolution
        log_q, log_integral = build_log_densities(self.dist, data, self.score.gamma, resolution)
        observed_mask = build_observed_mask(self.dist, data)
        return PseudoLikelihood(self.score, resolution, observed_mask, log_q, log_integral)

    def build_replicates(self, rng: np.random.Generator, count: int) -> TensorVariable:
        """Return ``count`` new data sets. They have their own generators, not the model's."""
        dist = self.dist
        if dist.type.broadcastable != self.data.type.broadcastable:
            dist = cast(TensorVariable, change_dist_size(dist, self.get_observed_mask().shape))
        draws = change_dist_size(dist, count, expand=True)
        old = list(collect_default_updates([draws]))
        new = [pytensor.shared(child) for child in rng.spawn(len(old))]
        return floatX(graph_replace(draws, dict(zip(old, new, strict=True))))


def _build_likelihood(
    model: BaseModel,
    variable: TensorVariable,
    dist: TensorVariable,
    data: TensorVariable,
    settings: Settings,
    weight: Variable,
) -> Likelihood:
    values = data.eval(mode=INTERPRET)
    if (series := parse_autoregression(dist)) is not None:
        dist = series.build_row_distribution(floatX(data))
    if settings is not _ORDINARY:
        validate_predictors(model, str(variable.name), dist, values)
    # `freeze_dims_and_data` turns the learning rate into a constant, which cannot be calibrated.
    is_frozen = not isinstance(weight, SharedVariable)
    if is_frozen:
        weight = pytensor.shared(weight.eval(mode=INTERPRET))
    return Likelihood(
        variable=variable,
        dist=dist,
        data=floatX(data),
        data_resolution=describe_resolution(dist, pt.constant(values)),
        score=settings.score,
        learning_rate=cast(SharedVariable, weight),
        is_learning_rate_fixed=settings.is_learning_rate_fixed or is_frozen,
        has_default_settings=settings.has_default_settings,
        has_many_latent_effects=has_many_latent_effects(model, dist, values),
        case_weights=None if settings.case_weights is None else np.array(settings.case_weights),
        series=series,
    )


def _read_potential(model: BaseModel, potential: TensorVariable) -> Likelihood:
    """Read the tag of `holder_potential`. In a copied model it has the original's variables."""
    dist, data, settings = potential.tag.holder
    dist, data = rebind_to_model([dist, data], model)
    weight = model[f"{potential.name}{WEIGHT_SUFFIX}"]
    return _build_likelihood(model, potential, dist, data, settings, weight)


def clone_unregistered_rv[V: Variable](rv: V) -> V:
    """Return a model's variable as ``.dist()`` would have made it."""
    copy = rv.owner.clone().outputs[rv.index]
    copy.name = None
    return copy


def get_user_name(model: BaseModel, name: str) -> str:
    """Return `y` for `y_observed`, which PyMC creates where `y` has missing values."""
    stem = name.removesuffix("_observed")
    return stem if f"{stem}_unobserved" in model.named_vars else name


def find_likelihoods(model: BaseModel, *, ordinary: bool = False) -> list[Likelihood]:
    """Return the `Holder` terms and, if asked, other observed variables with the log score."""
    likelihoods = []
    for rv in model.observed_RVs:
        if isinstance(rv.owner.op, HolderRV):
            dist, weight = rv.owner.inputs
            dist, settings = set_inlining(dist, True), rv.owner.op.settings
        elif ordinary:
            validate_distribution(rv)
            dist, settings = clone_unregistered_rv(rv), _ORDINARY
            weight = settings.create_learning_rate(rv.name)
        else:
            continue
        data = model.rvs_to_values[rv]
        likelihoods.append(_build_likelihood(model, rv, dist, data, settings, weight))
    potentials = [potential for potential in model.potentials if hasattr(potential.tag, "holder")]
    return likelihoods + [_read_potential(model, potential) for potential in potentials]


def require_holder(likelihoods: list[Likelihood]) -> list[Likelihood]:
    if not likelihoods:
        raise ValueError("The model has no `Holder` likelihood. Add one, or use `robustify`.")
    return likelihoods


def select_likelihood(likelihoods: list[Likelihood], var_name: str | None) -> Likelihood:
    """Return the likelihood of that name, or the only one."""
    matches = [
        each
        for each in require_holder(likelihoods)
        if var_name in (None, each.name, each.name.removesuffix("_observed"))
    ]
    if len(matches) != 1:
        raise ValueError(f"Pass one of {[each.name for each in likelihoods]} as `var_name`.")
    return matches[0]


@contextmanager
def restore_learning_rates(likelihoods: Sequence[Likelihood]) -> Iterator[None]:
    """Restore the learning rates on exit, since they belong to the user's model."""
    before = [each.learning_rate.get_value() for each in likelihoods]
    try:
        yield
    finally:
        for each, value in zip(likelihoods, before, strict=True):
            each.learning_rate.set_value(value)
