"""``Holder`` and ``holder_potential``: the pseudo-likelihood as part of a model."""

from dataclasses import replace
from typing import Any, NamedTuple, cast

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pymc.distributions.distribution import (
    Distribution,
    SymbolicRandomVariable,
    _support_point,
    support_point,
)
from pymc.distributions.shape_utils import (
    _change_dist_size,
    change_dist_size,
    convert_shape,
    rv_size_is_none,
)
from pymc.logprob.abstract import _logprob
from pymc.model.core import BaseModel
from pytensor.graph import Apply
from pytensor.graph.traversal import explicit_graph_inputs
from pytensor.tensor import TensorVariable
from pytensor.tensor.random.utils import normalize_size_param

from pymc_scoreprior.graph.distributions import is_discrete
from pymc_scoreprior.graph.parents import build_with_fixed_parents, set_inlining
from pymc_scoreprior.graph.tensors import INTERPRET
from pymc_scoreprior.likelihood.caller_detection import warn_if_pointwise_caller
from pymc_scoreprior.likelihood.defaults import Settings, resolve_settings
from pymc_scoreprior.likelihood.pseudo_likelihood import (
    NEGLIGIBLE_GAMMA,
    build_pseudo_logp,
)
from pymc_scoreprior.likelihood.rows import find_observed_rows
from pymc_scoreprior.likelihood.series import find_dependent_rows, parse_autoregression
from pymc_scoreprior.likelihood.validation import (
    read_case_weights,
    validate_observations,
    validate_predictors,
    validate_score,
)
from pymc_scoreprior.scores.data import create_minibatch_error, read_data
from pymc_scoreprior.scores.holder_scores import HolderScore


class HolderRV(SymbolicRandomVariable):
    """Draws as its first input does, and has the pseudo-likelihood as its logp.

    The second input is the learning rate.
    """

    _print_name = ("Holder", "\\operatorname{Holder}")

    def __init__(self, *args: Any, settings: Settings, **kwargs: Any) -> None:
        self.settings = settings
        super().__init__(*args, **kwargs)

    def __eq__(self, other: object) -> bool:
        # The inner graph only draws, so it is the same for every score.
        if not isinstance(other, HolderRV):
            return False
        return self.settings == other.settings and super().__eq__(other)

    def __hash__(self) -> int:
        return hash((super().__hash__(), self.settings.score.gamma))

    def batch_ndim(self, node: Apply) -> int:
        """Return the number of axes along which the logp is a sum: none, unless gamma is 0.

        `pymc_extras.marginalize` reads this to decide whether it can enumerate row by row.
        """
        if self.settings.score.gamma < NEGLIGIBLE_GAMMA:
            return super().batch_ndim(node)
        return 0

    @classmethod
    def rv_op(
        cls,
        dist: TensorVariable,
        weight: TensorVariable,
        *,
        settings: Settings,
        dtype: str,
        size: Any = None,
    ) -> TensorVariable:
        size = normalize_size_param(size)
        if not rv_size_is_none(size):
            dist = cast(TensorVariable, change_dist_size(dist, size))
        event = "(d)" if dist.owner.op.ndim_supp else "()"
        draw = dist.type()
        op = cls(
            inputs=[draw, weight.type()],
            outputs=[draw.astype(dtype).copy()],
            extended_signature=f"{event},()->{event}",
            settings=settings,
        )
        return cast(TensorVariable, op(set_inlining(dist, False), weight))


def _get_mutable_model(model: pm.Model | None) -> pm.Model:
    context = pm.modelcontext(model)
    if not isinstance(context, pm.Model):
        raise TypeError("A frozen model takes no new variables. Add the likelihood, then freeze.")
    return context


class PreparedLikelihood(NamedTuple):
    data: TensorVariable
    settings: Settings
    dtype: str
    """The type of the observed variable."""


def prepare_likelihood(
    model: BaseModel,
    name: str,
    dist: TensorVariable,
    observed: Any,
    *,
    score: HolderScore | None,
    gamma: float | None,
    weight: float | None,
    case_weights: Any = None,
) -> PreparedLikelihood:
    """Read and validate the arguments of `Holder`, without changing `model`."""
    data, values = read_data(dist, observed)
    if (series := parse_autoregression(dist)) is not None:
        if case_weights is not None:
            raise NotImplementedError("A series takes no `case_weights`. Leave them out.")
        dist = series.build_row_distribution(data)
    validate_observations(name, dist, values)
    observed_mask = find_observed_rows(dist, values)
    rows = values.reshape(observed_mask.size, -1)
    settings = resolve_settings(model, dist, rows, score, gamma, weight)
    settings = replace(settings, case_weights=read_case_weights(case_weights, observed_mask.shape))
    if not settings.has_default_settings:
        validate_score(name, dist, values, settings)
    validate_predictors(model, name, dist, values)

    # PyMC casts data to the variable's type, which would turn NaN or 2.5 into a count.
    is_integer = ((np.abs(values) < 2.0**62) & (values == np.floor(values))).all()
    dtype = dist.dtype if is_discrete(dist) and is_integer else "float64"
    return PreparedLikelihood(data, settings, dtype)


def _build_score_logp(
    dist: TensorVariable, data: TensorVariable, settings: Settings, learning_rate: TensorVariable
) -> TensorVariable:
    """Return the log pseudo-likelihood. A series adds the log density of its initial values."""
    series = parse_autoregression(dist)
    row_dist = dist if series is None else series.build_row_distribution(data)
    # Without constant or shared data, as in `pm.logp(rv, pt.vector())`, no value is known.
    has_values = not list(explicit_graph_inputs([data]))
    values = data.eval(mode=INTERPRET) if has_values else np.zeros((0,) * data.ndim)
    validate_score(data.name or "observed", row_dist, values, settings)
    if series is None:
        return build_pseudo_logp(dist, data, settings.score, learning_rate)
    is_dependent = find_dependent_rows(np.isnan(data.eval(mode=INTERPRET)), series.order)
    rows = pt.switch(is_dependent, np.nan, data)
    initial_logp = series.build_initial_logp(data)
    logp = build_pseudo_logp(row_dist, rows, settings.score, learning_rate).sum()
    return logp + (0 if np.isnan(values[..., : series.order]).any() else initial_logp)


class Holder(Distribution):
    """An observed variable that draws from ``dist`` and is fitted by a robust Hölder score.

    Its logp is one number for all observations, since the score is not a sum over them. If
    ``score``, ``gamma`` and ``weight`` are all left out, `sample` uses the score only to find the
    inliers, and fits ``dist`` to those.

    Parameters
    ----------
    name
        The variable's name.
    dist
        The likelihood of the clean data, made with ``.dist()``.
    observed
        The data. Missing values (NaN or masked) are not fitted, but predicted from ``dist``.
    score
        A Hölder score. The default is ``GammaScore(0.5)``, with a smaller gamma if ``dist`` is
        multivariate, has many latent effects, or appears from the data to be unbounded.
    gamma
        Short for ``score=GammaScore(gamma)``. 0 gives the ordinary likelihood.
    weight
        The factor on the log pseudo-likelihood. The default suits clean data, and
        `sample` calibrates it. A weight that you give is kept.
    case_weights
        A factor on each observation's log density, such as a frequency or a survey weight.
    **kwargs
        ``dims`` or ``shape``, as for any observed variable.

    Examples
    --------
    >>> with pm.Model():
    ...     mu = pm.Normal("mu", 0, 10)
    ...     y = Holder("y", pm.Normal.dist(mu, 1), observed=[0.3, -1.1, 0.8, 0.1, -999])
    """

    rv_type = HolderRV
    rv_op = HolderRV.rv_op

    def __new__(  # type: ignore[misc]
        cls,
        name: str,
        dist: TensorVariable,
        *,
        observed: Any = None,
        score: HolderScore | None = None,
        gamma: float | None = None,
        weight: float | None = None,
        case_weights: Any = None,
        **kwargs: Any,
    ) -> TensorVariable:
        if kwargs.get("total_size") is not None:
            raise create_minibatch_error()
        model = _get_mutable_model(None)
        full_name = model.name_for(name)
        data, settings, dtype = prepare_likelihood(
            model,
            full_name,
            dist,
            observed,
            score=score,
            gamma=gamma,
            weight=weight,
            case_weights=case_weights,
        )
        if isinstance(data, pt.TensorConstant):
            data = pt.constant(data.data.astype(dtype), name=name)
        learning_rate = settings.create_learning_rate(full_name)
        rv = super().__new__(
            cls, name, dist, learning_rate, observed=data, settings=settings, dtype=dtype, **kwargs
        )
        model.add_named_variable(learning_rate)
        return rv

    @classmethod
    def dist(cls, dist: TensorVariable, *args: Any, **kwargs: Any) -> TensorVariable:
        if "dtype" not in kwargs:
            raise TypeError("`Holder` needs data. Use `Holder(name, dist, observed=...)`.")
        if kwargs.get("shape") is not None:
            shape = cast(tuple, convert_shape(kwargs.pop("shape")))
            kwargs["size"] = tuple(shape)[: len(shape) - dist.owner.op.ndim_supp]
        kwargs.pop("shape", None)
        return cls.rv_op(dist, *args, **kwargs)


@_logprob.register(HolderRV)
def _get_logp(
    op: HolderRV, values: Any, dist: TensorVariable, weight: TensorVariable, **kwargs: Any
) -> TensorVariable:
    if warn_if_pointwise_caller():
        # ArviZ's sums skip NaN, which `psense` would report as a likelihood with no effect.
        return pt.constant(-np.inf)
    return _build_score_logp(set_inlining(dist, True), values[0], op.settings, weight)


@_change_dist_size.register(HolderRV)
def _change_size(op: HolderRV, rv: TensorVariable, new_size: Any, expand: bool) -> TensorVariable:
    dist, weight = rv.owner.inputs
    dist = change_dist_size(set_inlining(dist, True), new_size, expand=expand)
    return HolderRV.rv_op(cast(TensorVariable, dist), weight, settings=op.settings, dtype=rv.dtype)


@_support_point.register(HolderRV)
def _get_support_point(
    op: HolderRV, rv: TensorVariable, dist: TensorVariable, weight: TensorVariable
) -> TensorVariable:
    return support_point(dist).astype(rv.dtype)


def holder_potential(
    name: str,
    dist: TensorVariable,
    observed: Any,
    *,
    score: HolderScore | None = None,
    gamma: float | None = None,
    weight: float | None = None,
    model: pm.Model | None = None,
) -> TensorVariable:
    """Add the logp of `Holder` to a model as a ``pm.Potential``, which has no predictive draws."""
    model = _get_mutable_model(model)
    full_name = model.name_for(name)
    data, settings, _ = prepare_likelihood(
        model, full_name, dist, observed, score=score, gamma=gamma, weight=weight
    )
    learning_rate = settings.create_learning_rate(full_name)
    term = build_with_fixed_parents(
        lambda fixed: _build_score_logp(fixed, data, settings, learning_rate), dist
    )
    potential = pm.Potential(name, term, model=model)
    model.add_named_variable(learning_rate)
    potential.tag.holder = dist, data, settings
    return potential
