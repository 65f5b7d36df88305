"""A `Prior` of pymc-extras for a distribution outside PyMC, which needs its private methods.

The package does not import this module.
"""

from typing import Any

from pymc_extras.prior import Prior


class ExternalPrior(Prior):
    """A `Prior` whose subclass maps the name of the distribution to its class."""

    @classmethod
    def get_family(cls, name: str, *, has_named_dims: bool = False) -> Any:
        """Return the distribution class called `name`, for `pymc` or for `pymc.dims`."""
        raise NotImplementedError

    @property
    def distribution(self) -> str:
        return self._distribution

    @distribution.setter
    def distribution(self, name: str) -> None:
        if hasattr(self, "_distribution"):
            raise AttributeError("The distribution of a prior is fixed. Make a new prior.")
        self.pymc_distribution = self.get_family(name)
        self._distribution = name

    def _create_centered_variable(self, name: str, xdist: bool = False) -> Any:
        # The parent's lookup of the class differs between releases, so it is not called.
        parameters = {
            key: self._create_parameter(key, value, name, xdist=xdist)
            for key, value in self.parameters.items()
        }
        family = self.get_family(self.distribution, has_named_dims=xdist)
        return family(name, **parameters, dims=self.dims)
