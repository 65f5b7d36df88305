"""`estimate`: the optimum score estimator, with sandwich standard errors."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import pymc as pm
from pymc.model.core import BaseModel

from pymc_scoreprior.estimation.estimator import Estimator, Optimum
from pymc_scoreprior.estimation.labelling import build_element_labels


@dataclass(frozen=True, repr=False)
class Estimate:
    """The result of `estimate`. It prints as its table.

    Attributes
    ----------
    params, se : dict of str to ndarray
        The estimates and their standard errors, by the name of the variable.
    table : pandas.DataFrame
        The same, with one labelled row for each element. Deterministics that have a value for each
        observation are left out.
    """

    params: dict[str, np.ndarray]
    se: dict[str, np.ndarray]
    table: pd.DataFrame

    def __repr__(self) -> str:
        return repr(self.table)

    def _repr_html_(self) -> str:
        return self.table._repr_html_()


def build_estimate(estimator: Estimator, optimum: Optimum) -> Estimate:
    """Return the estimates at `optimum`, with their standard errors."""
    model = estimator.model
    params, se = estimator.compute_estimates(optimum), estimator.compute_standard_errors(optimum)
    free_names = {rv.name for rv in model.free_RVs}
    row_counts = {each.get_observed_mask().size for each in estimator.likelihoods}
    tables = []
    for name, values in params.items():
        if name in free_names or row_counts.isdisjoint([values.size, *values.shape]):
            columns = {"estimate": values.ravel(), "se": se[name].ravel()}
            tables.append(pd.DataFrame(columns, build_element_labels(model, name, values.shape)))
    return Estimate(params, se, pd.concat(tables))


@np.errstate(all="ignore")
def estimate(model: BaseModel | None = None, *, random_seed: Any = 0) -> Estimate:
    """Return Kanamori and Fujisawa's optimum score estimate, with sandwich standard errors.

    It minimises the score itself. Priors only bound the parameters, and the degeneracy penalty only
    rules out optima that rest on a few points. The result holds each free variable and
    deterministic that the likelihood determines. The errors allow for leverage, as HC3 does in
    least squares.

    Parameters
    ----------
    model
        A model with a `Holder` likelihood and at most 1,000 parameters, all continuous.
    random_seed
        The seed of the search for optima.

    Examples
    --------
    >>> import pymc_scoreprior as sp
    >>> with pm.Model():
    ...     y = sp.Holder("y", pm.Normal.dist(pm.Flat("mu"), 1), observed=[-1, 0, 1, 99])
    ...     mu = sp.estimate().params["mu"]
    """
    estimator = Estimator.from_model(pm.modelcontext(model))
    return build_estimate(estimator, estimator.select_optimum(estimator.find_starts(random_seed)))
