"""Read what `sample` stores in its result: JSON in an attribute, and the contamination."""

import json
from dataclasses import replace
from typing import Any

import numpy as np
import pytensor
import xarray as xr
from pymc.pytensorf import floatX

from pymc_scoreprior.likelihood.discovery import Likelihood
from pymc_scoreprior.scores.holder_scores import BregmanHolderScore

ATTRIBUTE = "scoreprior"
VERSION = 2
CONTAMINATION_GROUP = "contamination"
GROUP_EFFECTS_GROUP = "group_effects"


def read_record(idata: Any) -> dict[str, Any]:
    """Return the record, which is empty for a result of `pm.sample`."""
    return json.loads(idata["posterior"].attrs.get(ATTRIBUTE, "{}"))


def apply_record(likelihood: Likelihood, record: dict[str, Any]) -> Likelihood:
    """Return the likelihood with the score and weight that the draws were made with."""
    stored = record.get("likelihoods", {}).get(likelihood.name)
    if stored is None:
        if record and likelihood.is_robust:
            raise ValueError(
                f"These draws were made with an ordinary likelihood for `{likelihood.name}`, but "
                "this model's is a `Holder`. Pass the model that they came from."
            )
        return likelihood
    score = likelihood.score
    if stored["kappa"] is not None:
        score = BregmanHolderScore(stored["gamma"], stored["kappa"])
    elif score.gamma != stored["gamma"] or isinstance(score, BregmanHolderScore):
        raise ValueError(
            f"`{likelihood.name}` was sampled with a `HolderScore` of your own, which a result "
            f"cannot store. Give the model that score again, with gamma={stored['gamma']}."
        )
    return replace(likelihood, score=score, learning_rate=pytensor.shared(floatX(stored["weight"])))


def read_contamination(idata: xr.DataTree, name: str) -> np.ndarray | None:
    """Return the log contamination density of a refined likelihood, with one row for each mode."""
    entry = read_record(idata).get("likelihoods", {}).get(name, {})
    if entry.get("method") != "refined":
        return None
    return read_group(idata, CONTAMINATION_GROUP)[name].transpose("mode", ...).values


def read_group(idata: xr.DataTree, name: str) -> xr.Dataset:
    """Return a group that the record refers to."""
    if name not in idata.children:
        raise ValueError(f"`idata` has no group '{name}'. Pass the whole result of `sample`.")
    return idata.children[name].to_dataset()
