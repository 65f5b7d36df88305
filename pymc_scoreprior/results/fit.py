"""A model together with its posterior draws."""

import json
import math
from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import Any

import numpy as np
import pymc as pm
import xarray as xr
from pymc.logprob.utils import replace_rvs_by_values
from pymc.model.core import BaseModel
from pymc.pytensorf import compile
from pytensor.tensor import TensorVariable

from pymc_scoreprior.graph.tensors import INTERPRET, INTERPRET_WITH_REWRITES
from pymc_scoreprior.likelihood.discovery import Likelihood, find_likelihoods
from pymc_scoreprior.likelihood.labels import align_with_model, transpose_like_model
from pymc_scoreprior.results.record import apply_record, read_contamination, read_record

_FINGERPRINT_ATTRIBUTE = "scoreprior_fingerprint"


class Fit:
    """Evaluates graphs at the draws, with the scores and weights that they were made with.

    In `posterior`, the free variables have the model's order of dimensions and labels.
    """

    def __init__(self, idata: xr.DataTree, model: BaseModel | None) -> None:
        if not isinstance(idata, xr.DataTree) or "posterior" not in idata.children:
            raise TypeError(
                "`idata` must be a `DataTree` with a `posterior` group, as `sample` returns. "
                "Convert other containers with `arviz_base.convert_to_datatree`."
            )
        self.model, self.tree = pm.modelcontext(model), idata
        if not isinstance(self.model, BaseModel):
            raise TypeError(
                "`model` must be a PyMC model. For Bambi's, see `pymc_scoreprior.bambi.robustify`."
            )
        self.posterior = self.tree["posterior"].to_dataset()
        self.record = read_record(self.tree)
        self._check_bambi()
        if missing := [rv.name for rv in self.model.free_RVs if rv.name not in self.posterior]:
            raise ValueError(
                f"The result has no draws of {missing}. Pass the model that it came from, and "
                "sample without `var_names`."
            )
        self._check_data()
        self.posterior = self._align_posterior()
        self.values = {rv: rv.type(rv.name) for rv in self.model.free_RVs}
        self.shape = self.posterior.sizes["chain"], self.posterior.sizes["draw"]
        self.size = math.prod(self.shape)
        self._check_fingerprint()

    def compute_log_densities(self, chain: int, draw: int) -> dict[str, float]:
        """Return each `Holder`'s sum of finite ordinary log densities at the labelled draw."""
        point = self.posterior.sel(chain=chain, draw=draw)
        arguments = [point[rv.name].values for rv in self.values]
        totals = {}
        for likelihood in find_likelihoods(self.model):
            log_q = likelihood.substitute_value_vars(self.model, self.values).build_log_q()
            (values,) = self.compile_function([log_q], mode=INTERPRET_WITH_REWRITES)(arguments)
            totals[likelihood.name] = float(values[np.isfinite(values)].sum())
        return totals

    def _check_fingerprint(self) -> None:
        """Compare with `write_fingerprint`'s values, at the first of its draws that remains."""
        for chain, draw, expected in json.loads(
            self.posterior.attrs.get(_FINGERPRINT_ATTRIBUTE, "[]")
        ):
            if chain not in self.posterior["chain"] or draw not in self.posterior["draw"]:
                continue
            actual = self.compute_log_densities(chain, draw)
            for name in actual.keys() & expected.keys():
                if not math.isclose(actual[name], expected[name], rel_tol=1e-5, abs_tol=1e-5):
                    raise ValueError(
                        f"The log density of `{name}` at chain {chain}, draw {draw} is "
                        f"{actual[name]:.6g} in this model, but was {expected[name]:.6g} in the "
                        "one that was sampled. Pass the model that the draws came from."
                    )
            return

    def _align_posterior(self) -> xr.Dataset:
        names = [str(rv.name) for rv in self.model.free_RVs]
        aligned = {name: align_with_model(self.model, name, self.posterior[name]) for name in names}
        # The other variables follow the labels of the free ones.
        others = self.posterior.drop_vars(names)
        return xr.merge([aligned, others], join="left", compat="override").assign_attrs(
            others.attrs
        )

    def _check_data(self) -> None:
        held = {rv.name: self.model.rvs_to_values[rv] for rv in self.model.observed_RVs}
        for group, tensors in [("observed_data", held), ("constant_data", self.model.named_vars)]:
            stored = self.tree[group].data_vars if group in self.tree.children else {}
            for name in set(stored) & set(tensors):
                then = transpose_like_model(self.model, str(name), stored[name]).values.ravel()
                now = tensors[name].eval(mode=INTERPRET).ravel()
                if then.shape != now.shape or not np.allclose(then, now, 1e-6, 0, equal_nan=True):
                    raise ValueError(
                        f"`{name}` has changed since the model was sampled. Put the fitted data "
                        "back with `pm.set_data`."
                    )

    def _check_bambi(self) -> None:
        moved = {f"{rv.name}_centred" for rv in self.model.free_RVs} & set(self.posterior)
        its_own = self.posterior.attrs.get("modeling_interface") == "bambi" and not self.record
        if its_own or moved - set(self.model.named_vars):
            raise ValueError(
                "Bambi's draws do not fit its backend model, whose predictors are centred. Use the "
                "pair that `pymc_scoreprior.bambi.fit` returns, with `gamma=0` for an ordinary fit."
            )

    def find_likelihoods(self, *, ordinary: bool = False) -> list[Likelihood]:
        found = find_likelihoods(self.model, ordinary=ordinary)
        return [
            apply_record(each, self.record).substitute_value_vars(self.model, self.values)
            for each in found
        ]

    def substitute_values(self, graphs: Sequence[TensorVariable]) -> list[TensorVariable]:
        """Express graphs of the model's variables in `values`."""
        return replace_rvs_by_values(graphs, rvs_to_values=self.model.rvs_to_values | self.values)

    @cached_property
    def mode_labels(self) -> np.ndarray:
        """The mode of each draw, with the chains concatenated."""
        stats: Any = self.tree["sample_stats"] if "sample_stats" in self.tree.children else {}
        if "mode" not in stats:
            return np.zeros(self.size, int)
        selected = stats["mode"].sel({dim: self.posterior[dim] for dim in ("chain", "draw")})
        return selected.transpose("chain", "draw").values.ravel()

    @property
    def group_names(self) -> list[str]:
        """The group effects that were searched for outlying groups."""
        return list(self.record.get("groups", {}))

    def select_mode(self, mode: int | None = None) -> int:
        """Return `mode` if it has draws. The default is the mode with the most."""
        if mode is None:
            return int(np.bincount(self.mode_labels).argmax())
        if mode not in self.mode_labels:
            raise ValueError(f"`mode` must be one of {np.unique(self.mode_labels).tolist()}.")
        return mode

    def get_contamination(self, likelihood: Likelihood) -> np.ndarray | None:
        """Return the log contamination density in each mode, if `likelihood` was refined."""
        return read_contamination(self.tree, likelihood.name)

    def iterate_draws(
        self, count: int | None = None, rows: Any = None
    ) -> Iterator[list[np.ndarray]]:
        """Yield the free variables at all of the ``rows``, or at ``count`` evenly spaced ones."""
        arrays = [self.posterior[rv.name].values for rv in self.values]
        rows = np.arange(self.size) if rows is None else rows
        for row in rows if count is None else rows[np.arange(count) * len(rows) // count]:
            index = divmod(row, self.shape[1])
            yield [np.asarray(array[index]) for array in arrays]

    def compile_function(
        self, outputs: Sequence[TensorVariable], *inputs: Any, mode: Any = None, seed: int = 0
    ) -> Any:
        """Compile a function of one item of `draws`, followed by `inputs`."""
        options: dict[str, Any] = {"on_unused_input": "ignore", "allow_input_downcast": True}
        # Constant folding takes the log of a point mass's zero probabilities.
        with np.errstate(all="ignore"):
            function = compile([*self.values.values(), *inputs], outputs, seed, mode, **options)
        return np.errstate(all="ignore")(lambda draw, *values: function(*draw, *values))


def write_fingerprint(idata: xr.DataTree, model: BaseModel) -> None:
    """Store log densities by which `Fit` detects another model with the same variable names.

    They are those of the first and the last draw, so that one survives thinning or burn-in.
    """
    posterior = idata["posterior"]
    if any(rv.name not in posterior for rv in model.free_RVs):
        return
    fit, entries = Fit(idata, model), []
    for index in (0, -1):
        chain, draw = (int(fit.posterior[dim][index]) for dim in ("chain", "draw"))
        entries.append([chain, draw, fit.compute_log_densities(chain, draw)])
    posterior.attrs[_FINGERPRINT_ATTRIBUTE] = json.dumps(entries)
