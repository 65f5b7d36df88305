"""The Lomax priors for pymc-extras' ``Prior``, which finds only PyMC's own distributions.

The package does not import this module, which needs pymc-extras.
"""

import copy
from typing import Any, Self, cast

from pymc_extras.deserialize import register_deserialization
from pymc_extras.prior import UnsupportedDistributionError

from pymc_scoreprior.compat.extras_prior import ExternalPrior
from pymc_scoreprior.priors.distributions import Lomax, SymmetricLomax

__all__ = ["ObjectivePrior"]

_FAMILIES = {"Lomax": Lomax, "SymmetricLomax": SymmetricLomax}
_TAG = "pymc_scoreprior.ObjectivePrior"


class ObjectivePrior(ExternalPrior):
    """A ``Prior`` named ``"Lomax"`` or ``"SymmetricLomax"``. It nests in others, and they in it.

    Examples
    --------
    >>> effect = Prior("Normal", mu=0, sigma=ObjectivePrior("Lomax", scale=2), dims="group")
    """

    @classmethod
    def get_family(cls, name: str, *, has_named_dims: bool = False) -> Any:
        if name not in _FAMILIES:
            raise UnsupportedDistributionError(
                f"ObjectivePrior knows {list(_FAMILIES)}, not {name!r}. Use `Prior` for PyMC's."
            )
        if not has_named_dims:
            return _FAMILIES[name]
        from pymc_scoreprior.priors import dims  # Importing `pymc.dims` registers rewrites.

        return getattr(dims, name)

    def to_dict(self) -> dict[str, Any]:
        # A top-level "dist" would send the dictionary to the plain Prior on the way back.
        return {"class": _TAG, "data": super().to_dict()}

    @classmethod
    def from_dict(cls, data: dict[str, Any]) -> Self:
        return cast(Self, super().from_dict(data["data"] if _is_serialised_prior(data) else data))

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        params = copy.deepcopy(self.parameters, memo)
        return type(self)(self.distribution, dims=self.dims, transform=self.transform, **params)

    def __str__(self) -> str:
        return "Objective" + super().__str__()


def _is_serialised_prior(data: Any) -> bool:
    return isinstance(data, dict) and data.get("class") == _TAG


register_deserialization(is_type=_is_serialised_prior, deserialize=ObjectivePrior.from_dict)
