"""Label the elements of a variable, as in ArviZ's tables."""

import itertools

from pymc.model.core import BaseModel

from pymc_scoreprior.likelihood.labels import build_coords


def build_element_labels(model: BaseModel, name: str, shape: tuple[int, ...]) -> list[str]:
    """Return a label such as `beta[age]` for each element, in row-major order."""
    if not shape:
        return [name]
    coords = build_coords(model, name, shape)
    return [f"{name}[{', '.join(map(str, key))}]" for key in itertools.product(*coords.values())]
