"""The prior of any local score as a PyMC distribution."""

import logging
from functools import partial
from typing import Any, Literal

import numpy as np
import pytensor.tensor as pt
from pymc.distributions import transforms
from pymc.distributions.dist_math import check_icdf_parameters, check_icdf_value, check_parameters
from pymc.distributions.distribution import Continuous, _support_point
from pymc.distributions.shape_utils import rv_size_is_none
from pymc.logprob.abstract import _icdf, _logccdf, _logcdf, _logprob
from pymc.logprob.transforms import Transform
from pymc.pytensorf import floatX
from pytensor.graph import Variable
from pytensor.tensor import TensorLike
from pytensor.tensor import TensorVariable as Tensor

from pymc_scoreprior.graph.tensors import as_float
from pymc_scoreprior.priors.chaining import resolve_default_transform
from pymc_scoreprior.priors.convex import Convex
from pymc_scoreprior.priors.random_variable import PriorRV
from pymc_scoreprior.priors.score_maths import HalfLineDistribution, MirroredDistribution
from pymc_scoreprior.priors.solver import solve_score
from pymc_scoreprior.priors.tabulation import ScoreSolution
from pymc_scoreprior.priors.transforms import SinhTransform, TransformParameters

# A child of PyMC's logger, which is the one that users see by default.
_log = logging.getLogger("pymc.scoreprior")
_CONSTRAINT = "scale > 0"

type Support = Literal["positive", "real"]
type StandardDistribution = HalfLineDistribution | MirroredDistribution


class ScorePriorRV(PriorRV):
    """`mu + scale * x`, where `x` follows the distribution `standard`."""

    name = "score_prior"
    extended_signature = "[rng],[size],(),()->[rng],()"
    _print_name = ("ScorePrior", "\\operatorname{ScorePrior}")
    parameter_names = ("mu", "scale")

    def __init__(self, *args: Any, standard: StandardDistribution, **kwargs: Any) -> None:
        self.standard = standard
        super().__init__(*args, **kwargs)

    @classmethod
    def rv_op(
        cls,
        *parameters: TensorLike,
        standard: StandardDistribution,
        size: Any = None,
        rng: Any = None,
    ) -> Tensor:
        return cls.build_variable(
            lambda noise, mu, scale: mu + scale * standard.transform_noise(noise),
            parameters,
            is_symmetric=isinstance(standard, MirroredDistribution),
            size=size,
            rng=rng,
            standard=standard,
        )

    def rebuild_rv(self, *args: Any, **kwargs: Any) -> Tensor:
        return self.rv_op(*args, standard=self.standard, **kwargs)

    def truncated_icdf(
        self, p: Tensor, lower: Tensor, upper: Tensor, mu: Tensor, scale: Tensor
    ) -> Tensor:
        lower, upper = _standardise_value(lower, mu, scale), _standardise_value(upper, mu, scale)
        return floatX(mu + scale * self.standard.truncated_icdf(p, lower, upper))


class ScorePrior(Continuous):
    """The prior whose `local_score` is zero, for a convex function of your choice.

    The equation is solved once, numerically, for ``(x - mu) / scale``. Only ``mu`` and
    ``scale`` can therefore be arrays or random variables. If the support is bounded, the
    bound is logged and the default transform is an interval.

    Parameters
    ----------
    convex : callable or ScoreSolution
        A function of a tensor ``v = q'/q`` that is strictly convex for ``v < 0``; or the
        result of `solve_score`, to use one solution several times.
    log_weight, slope, height : float, optional
        As in `solve_score`.
    support : {"positive", "real"}, default "positive"
        On the real line the solution is mirrored about ``mu``.
    mu : tensor_like of float, default 0
        The centre, on the real line only.
    scale : tensor_like of float, default 1
        The unit of the variable.

    Examples
    --------
    >>> with pm.Model():
    ...     sigma = ScorePrior("sigma", lambda v: v**-2, slope=2)  # the default Lomax
    """

    rv_type = ScorePriorRV
    rv_op = ScorePriorRV.rv_op

    def __new__(  # type: ignore[misc]  # A PyMC distribution class returns a variable.
        cls,
        name: str,
        convex: Convex | ScoreSolution,
        *,
        log_weight: float | None = None,
        slope: float | None = None,
        height: float | None = None,
        support: Support = "positive",
        mu: TensorLike | None = None,
        scale: TensorLike = 1.0,
        **kwargs: Any,
    ) -> Tensor:
        solution = _resolve_solution(convex, log_weight=log_weight, slope=slope, height=height)
        if solution.bounded or support == "real":
            kwargs = resolve_default_transform(kwargs, [scale] if mu is None else [mu, scale])
        rv = super().__new__(cls, name, solution, support=support, mu=mu, scale=scale, **kwargs)
        if solution.bounded:
            distance = f"abs({name} - mu)" if support == "real" else name
            _log.info(
                "The support of %s is bounded: %s < %g * scale.", name, distance, solution.upper
            )
        return rv

    @classmethod
    def dist(
        cls,
        convex: Convex | ScoreSolution,
        *,
        log_weight: float | None = None,
        slope: float | None = None,
        height: float | None = None,
        support: Support = "positive",
        mu: TensorLike | None = None,
        scale: TensorLike = 1.0,
        **kwargs: Any,
    ) -> Tensor:
        if support not in ("positive", "real"):
            raise ValueError(f'`support` must be "positive" or "real", not {support!r}.')
        if mu is not None and support != "real":
            raise ValueError('A prior on the half line has no `mu`. Pass `support="real"`.')
        solution = _resolve_solution(convex, log_weight=log_weight, slope=slope, height=height)
        half = HalfLineDistribution(solution)
        standard = MirroredDistribution(half) if support == "real" else half
        parameters = [as_float(0 if mu is None else mu), as_float(scale)]
        return super().dist(parameters, standard=standard, **kwargs)


def _resolve_solution(convex: Convex | ScoreSolution, **options: Any) -> ScoreSolution:
    """Return `convex` if it is a solution, and otherwise solve with the `options` that are set."""
    numbers = {}
    for key, value in options.items():
        if isinstance(value, Variable) or np.ndim(value):
            raise TypeError(f"`{key}` must be one number. Only `mu` and `scale` can be tensors.")
        if value is not None:
            numbers[key] = float(value)
    if not isinstance(convex, ScoreSolution):
        return solve_score(convex, **numbers)
    if numbers:
        raise TypeError(f"The equation is already solved. Pass {list(numbers)} to `solve_score`.")
    return convex


def _standardise_value(x: Tensor, mu: Tensor, scale: Tensor) -> Tensor:
    # An infinite bound of a truncation must not put NaN in the gradient of the parameters.
    is_infinite = pt.isinf(x)
    return pt.switch(is_infinite, x, (pt.switch(is_infinite, 0, x) - mu) / scale)


def _broadcast_to_size(result: Tensor, size: Tensor) -> Tensor:
    """Return `result` with one value for each element of the variable."""
    if not rv_size_is_none(size):
        result, _ = pt.broadcast_arrays(result, pt.empty(size))
    return floatX(result)


@_logprob.register(ScorePriorRV)
def _build_logp(op: ScorePriorRV, values: list[Tensor], *inputs: Tensor, **kwargs: Any) -> Tensor:
    _, size, mu, scale = inputs
    # The map is kept linear, so that the support can be read from the graph.
    result = op.standard.logp((values[0] - mu) / scale) - pt.log(scale)
    return check_parameters(_broadcast_to_size(result, size), scale > 0, msg=_CONSTRAINT)


@_logcdf.register(ScorePriorRV)
def _build_logcdf(op: ScorePriorRV, value: Tensor, *inputs: Tensor, **kwargs: Any) -> Tensor:
    _, size, mu, scale = inputs
    result = op.standard.logcdf(_standardise_value(value, mu, scale))
    return check_parameters(_broadcast_to_size(result, size), scale > 0, msg=_CONSTRAINT)


@_logccdf.register(ScorePriorRV)
def _build_logccdf(op: ScorePriorRV, value: Tensor, *inputs: Tensor, **kwargs: Any) -> Tensor:
    _, size, mu, scale = inputs
    result = op.standard.logccdf(_standardise_value(value, mu, scale))
    return check_parameters(_broadcast_to_size(result, size), scale > 0, msg=_CONSTRAINT)


@_icdf.register(ScorePriorRV)
def _build_icdf(op: ScorePriorRV, p: Tensor, *inputs: Tensor, **kwargs: Any) -> Tensor:
    _, size, mu, scale = inputs
    result = check_icdf_value(_broadcast_to_size(mu + scale * op.standard.icdf(p), size), p)
    return check_icdf_parameters(result, scale > 0, msg=_CONSTRAINT)


@_support_point.register(ScorePriorRV)
def _build_median(op: ScorePriorRV, rv: Tensor, *inputs: Tensor) -> Tensor:
    _, size, mu, scale = inputs
    return pt.full(size, floatX(mu + scale * op.standard.icdf(as_float(0.5))))


def _compute_bounds(
    standard: StandardDistribution, rng: Any, size: Any, mu: Tensor, scale: Tensor
) -> tuple[Tensor, Tensor]:
    """Return the ends of a bounded support, as `transforms.Interval` takes them."""
    length = scale * standard.solution.upper
    lower = mu - length if isinstance(standard, MirroredDistribution) else mu
    return lower, mu + length


def _read_parameters(unit: float, rng: Any, size: Any, mu: Any, scale: Any) -> TransformParameters:
    return TransformParameters(mu, scale * unit)


@transforms._default_transform.register(ScorePriorRV)
def _get_default_transform(op: ScorePriorRV, rv: Tensor) -> Transform:
    solution = op.standard.solution
    if solution.bounded:
        return transforms.Interval(bounds_fn=partial(_compute_bounds, op.standard))
    if isinstance(op.standard, MirroredDistribution):
        return SinhTransform().bind(partial(_read_parameters, solution.unit))
    return transforms.log
