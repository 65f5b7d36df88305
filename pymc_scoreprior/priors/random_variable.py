"""The base class of the priors' Ops."""

from collections.abc import Callable, Sequence
from typing import Any, ClassVar, cast

import pytensor.tensor as pt
from pymc.distributions.distribution import SymbolicRandomVariable
from pymc.distributions.shape_utils import implicit_size_from_params, rv_size_is_none
from pymc.pytensorf import floatX, normalize_rng_param
from pytensor.graph import Variable
from pytensor.tensor import TensorLike
from pytensor.tensor import TensorVariable as Tensor
from pytensor.tensor.random.utils import normalize_size_param

from pymc_scoreprior.graph.tensors import as_float


class PriorRV(SymbolicRandomVariable):
    """A variable that is an increasing function of one standard random variable.

    The standard variable is exponential on the half line, and Laplace on the real line. The inputs
    of a node are the generator, the size and the parameters in `parameter_names`.
    """

    parameter_names: ClassVar[tuple[str, ...]]

    @classmethod
    def build_variable(
        cls,
        transform_noise: Callable[..., Tensor],
        parameter_values: Sequence[TensorLike],
        *,
        is_symmetric: bool,
        size: Any,
        rng: Variable | None,
        **op_attributes: Any,
    ) -> Tensor:
        """Return the variable `transform_noise(noise, *parameter_values)`."""
        parameters = [as_float(value) for value in parameter_values]
        rng = normalize_rng_param(rng)
        size = normalize_size_param(size)
        if rv_size_is_none(size):
            size = implicit_size_from_params(*parameters, ndims_params=cls.ndims_params)

        if is_symmetric:
            noise_node = pt.random.laplace.make_node(rng, size, as_float(0), as_float(1))
        else:
            noise_node = pt.random.exponential.make_node(rng, size, as_float(1))
        next_rng, noise = noise_node.outputs
        # One tensor may serve as two parameters, but the inner inputs have to be distinct.
        inner_parameters = [parameter.type() for parameter in parameters]
        draws = floatX(transform_noise(noise, *inner_parameters))
        op = cls(inputs=[rng, size, *inner_parameters], outputs=[next_rng, draws], **op_attributes)
        return cast(Tensor, op(rng, size, *parameters))

    def truncated_icdf(self, p: Tensor, lower: Tensor, upper: Tensor, *parameters: Any) -> Tensor:
        """Return the quantile at `p`, given that the variable lies between the bounds."""
        raise NotImplementedError
