"""``summary``: ArviZ's table, and plain sentences on what it cannot show."""

import os
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from pymc.model.core import BaseModel

from pymc_scoreprior.report.content import collect_content
from pymc_scoreprior.report.markup import Markup, render, render_notes
from pymc_scoreprior.report.page import render_page
from pymc_scoreprior.results.convergence import Convergence, check_convergence
from pymc_scoreprior.results.fit import Fit
from pymc_scoreprior.results.method_notes import build_method_notes
from pymc_scoreprior.results.priors import build_prior_notes

# The arguments of ArviZ's summary that select the parameters of the page too.
_SELECTION_KEYS = ("var_names", "filter_vars", "coords")


def _build_convergence_notes(convergence: Convergence) -> list[str]:
    if not convergence.problems:
        return []
    remedy = "Take more draws and tuning steps"
    if convergence.divergence_count:
        remedy = "Raise `target_accept`"
    return [
        "The fit has not converged, so its estimates and the other notes are unreliable: "
        f"{convergence.describe_problems()}. {remedy}, or reparameterise the model."
    ]


@dataclass(frozen=True, repr=False, eq=False)
class Summary:
    """The result of `summary`. It prints any warning on convergence, the table and the notes."""

    table: pd.DataFrame
    """ArviZ's summary table."""
    _idata: xr.DataTree = field(kw_only=True)
    _model: BaseModel = field(kw_only=True)
    _selection: dict[str, Any] = field(kw_only=True)
    _convergence: Convergence = field(kw_only=True)
    _method_notes: list[str] = field(kw_only=True)
    _prior_notes: list[str] = field(kw_only=True)

    @property
    def converged(self) -> bool:
        """Whether the checks of R-hat, the effective sample size and divergences all pass."""
        return not self._convergence.problems

    @property
    def notes(self) -> tuple[str, ...]:
        """The sentences. If the fit has not converged, the first one says so."""
        warning = _build_convergence_notes(self._convergence)
        return (*warning, *self._method_notes, *self._prior_notes)

    def __repr__(self) -> str:
        warning = _build_convergence_notes(self._convergence)
        notes = "\n".join([*self._method_notes, *self._prior_notes])
        return "\n\n".join([*warning, repr(self.table), notes])

    def _repr_html_(self) -> str:
        warning = "".join(_build_convergence_notes(self._convergence))
        heading = render(t"<p><strong>{warning}</strong></p>") if warning else ""
        table = Markup(self.table.to_html(max_rows=pd.get_option("display.max_rows")))
        notes = render_notes([*self._method_notes, *self._prior_notes])
        # These classes stop Jupyter from typesetting a label between dollar signs.
        return render(t'<div class="tex2jax_ignore mathjax_ignore">{heading}{table}{notes}</div>')

    def to_html(
        self,
        path: str | os.PathLike[str],
        *,
        title: str = "Model report",
        ordinary: xr.DataTree | None = None,
        random_seed: int = 0,
    ) -> None:
        """Write a self-contained HTML report of the fit.

        The page has the estimates, the convergence checks, the flagged rows and groups, what they
        changed, the sensitivity to the priors and the plots. It loads nothing and has no scripts.
        The sensitivity comes from `compute_prior_sensitivity`, which may refit the model.

        Parameters
        ----------
        path
            The file to write. An existing file is replaced.
        title
            The heading of the page.
        ordinary
            The draws of the same model with its ordinary likelihood. By default, if a robust fit
            has flagged anything, that model is sampled, which takes as long as an ordinary fit.
        random_seed
            The seed of every fit and simulation that the page needs.
        """
        output_path = Path(path)
        if output_path.is_dir() or not output_path.parent.is_dir():
            raise ValueError(f"`path` must name a file in an existing directory, not '{path}'.")
        content = collect_content(
            Fit(self._idata, self._model),
            selection=self._selection,
            convergence=self._convergence,
            method_notes=self._method_notes,
            prior_notes=self._prior_notes,
            ordinary=ordinary,
            random_seed=random_seed,
        )
        output_path.write_text(render_page(content, title), encoding="utf-8")


def summary(idata: xr.DataTree, model: BaseModel | None = None, **kwargs: Any) -> Summary:
    """Return ArviZ's summary table and a few sentences on how far it can be trusted.

    If the chains have not converged, the first sentence says so. The others cover the modes, each
    likelihood's method, its outliers and whether its family fits, whether the scale of a Lomax
    prior drives the result, and which means do not exist. `Summary.to_html` writes a full report.

    Parameters
    ----------
    idata, model
        A result of `sample` or `pm.sample`, and the model that it came from.
    **kwargs
        Passed to ``arviz_stats.summary``, such as ``var_names``. Convergence is checked for all
        free variables, whichever are selected.
    """
    import arviz_stats  # Slow to import.

    fit = Fit(idata, model)
    # A discrete variable that never moves has an R-hat of 0/0, which the table shows as NaN.
    with np.errstate(invalid="ignore"):
        table = arviz_stats.summary(fit.tree, **kwargs)
    return Summary(
        table,
        _idata=idata,
        _model=fit.model,
        _selection={key: kwargs[key] for key in _SELECTION_KEYS if key in kwargs},
        _convergence=check_convergence(idata, [str(rv.name) for rv in fit.model.free_RVs]),
        _method_notes=build_method_notes(fit),
        _prior_notes=build_prior_notes(fit),
    )
