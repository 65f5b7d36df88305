"""The private method of Bambi that finishes a result."""

from typing import Any

import xarray as xr


def finish_result(
    model: Any, idata: xr.DataTree, *, omit_offsets: bool, include_response_params: bool
) -> xr.DataTree:
    """Return draws of a Bambi model's PyMC model as its `fit` would, with uncentred intercepts."""
    return model.backend._clean_results(idata, omit_offsets, include_response_params)
