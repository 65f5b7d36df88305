"""Fit many data sets of one shape with one compilation."""

from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pytensor.graph import ancestors

import pymc_scoreprior as sp
from case_studies.calibration.designs import Data, Design
from pymc_scoreprior.simulation import ReplicateSampler

METHODS = ("refined", "oracle", "ordinary", "mixture", "heavy-tailed", "density power")
# The refined fit's chain starts with a mass matrix, so it only tunes its step size.
_PEER_TUNE, _REFINED_TUNE = 150, 30


def _create_containers(example: Data) -> Data:
    return {name: pm.Data(name, value, shape=value.shape) for name, value in example.items()}


def _compute_vague_logp(y: np.ndarray) -> np.ndarray:
    """Return the contamination density that a user would write: heavy tails about the median."""
    if np.isin(y, (0, 1)).all():
        return np.full(y.shape, np.log(0.5))
    deviations = abs(y - np.median(y))
    scale = 10 * np.median(deviations[deviations > 0])
    return -np.log(2 * scale) - 2 * np.log1p(deviations / scale)


def _build_peer_logp(design: Design, method: str, data: Data) -> Any:
    dist = design.build(data, method == "heavy-tailed")
    if method == "density power":
        return -data["y"].size / (0.5 * 1.5) * sp.DensityPowerScore(0.5)(dist, data["y"])
    log_q = pm.logp(dist, data["y"])
    if method == "oracle":
        return pt.switch(data["is_inlier"], log_q, 0)
    if method == "mixture":
        fraction = pm.Beta("outlier_fraction", 1, 9)
        return pt.logaddexp(pt.log1p(-fraction) + log_q, pt.log(fraction) + data["vague_logp"])
    return log_q


class PeerFitter:
    """One nutpie chain from PyMC's default start."""

    def __init__(self, design: Design, method: str, example: Data) -> None:
        import nutpie  # It has no build for every Python.

        with pm.Model() as model:
            data = _create_containers(example | {"vague_logp": _compute_vague_logp(example["y"])})
            logp = pm.Potential("fit", _build_peer_logp(design, method, data))
        self._names = [name for name in design.truth if name in model.named_vars]
        self._sample, self._draw_count = nutpie.sample, design.draw_count
        self._used_names = {str(variable.name) for variable in ancestors([logp])} & set(data)
        self._compiled = nutpie.compile_pymc_model(model, var_names=self._names)

    def fit(self, data: Data, rng: np.random.Generator) -> Data:
        """Return the draws of the reported parameters."""
        data = data | {"vague_logp": _compute_vague_logp(data["y"])}
        (trace,), _ = self._sample(
            self._compiled.with_data(**{name: data[name] for name in self._used_names}),
            draws=self._draw_count,
            tune=_PEER_TUNE,
            chains=1,
            seed=int(rng.integers(2**30)),
            progress_bar=False,
            return_raw_trace=True,
        ).get_arrow_trace()
        return {name: trace.slice(_PEER_TUNE)[name].to_numpy() for name in self._names}


class RefinedFitter:
    """One chain of the default fit."""

    def __init__(self, design: Design, example: Data) -> None:
        with pm.Model() as self._model:
            data = _create_containers(example)
            sp.Holder("fit", design.build(data, False), observed=data["y"])
        self._sampler = ReplicateSampler(self._model, list(design.truth))
        self._draw_count = design.draw_count

    def fit(self, data: Data, rng: np.random.Generator) -> Data:
        """Return the draws of the reported parameters."""
        pm.set_data(data, model=self._model)
        return self._sampler.sample(self._draw_count, tune=_REFINED_TUNE, random_seed=rng)
