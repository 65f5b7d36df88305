"""The tables of the HTML report, as text that is rounded for a reader."""

from typing import Any

import numpy as np
import pandas as pd

from pymc_scoreprior.results.convergence import MAX_R_HAT, MIN_ESS_PER_CHAIN, Convergence
from pymc_scoreprior.results.elements import format_labels

# Positional notation is used unless the last digit is more than this many places from the units.
_MAX_POSITIONAL_EXPONENT = 6
# The significant digits of a flagged value and of its prediction.
_DATA_DIGITS, _ESTIMATE_DIGITS = 7, 4


def format_to_precision(value: float, uncertainty: float) -> str:
    """Return `value`, rounded at the second significant digit of `uncertainty`."""
    if not (np.isfinite(value) and 0 < uncertainty < np.inf):
        return f"{value:.6g}"
    last_digit = int(np.floor(np.log10(uncertainty))) - 1
    if abs(last_digit) > _MAX_POSITIONAL_EXPONENT:
        first_digit = int(np.floor(np.log10(max(abs(value), uncertainty))))
        return f"{value:.{first_digit - last_digit}e}"
    return f"{round(value, -last_digit):z,.{max(-last_digit, 0)}f}"


def _format_estimate(row: pd.Series) -> dict[str, str]:
    """Return the median and the interval, rounded by the interval's shorter side."""
    uncertainty = min(row["median"] - row["lower"], row["upper"] - row["median"])
    text = {key: format_to_precision(row[key], uncertainty) for key in row.index}
    return {"Median": text["median"], "95% interval": f"{text['lower']} to {text['upper']}"}


def _format_value(value: Any, digit_count: int) -> str:
    if isinstance(value, tuple):
        return ", ".join(_format_value(each, digit_count) for each in value)
    rounded = float(f"{value:.{digit_count}g}")
    return f"{rounded:,.12g}"


def format_estimates(estimates: pd.DataFrame) -> pd.DataFrame:
    rows = [{"Parameter": name} | _format_estimate(row) for name, row in estimates.iterrows()]
    return pd.DataFrame(rows)


def compute_shifts(estimates: pd.DataFrame) -> pd.Series:
    """Return the ordinary minus the robust medians, in half-widths of the robust intervals."""
    robust, ordinary = (estimates.xs(name, level="fit") for name in ("robust", "ordinary"))
    half_width = (robust["upper"] - robust["lower"]) / 2
    return ((ordinary["median"] - robust["median"]) / half_width).reindex(robust.index).fillna(0)


def format_comparison(estimates: pd.DataFrame) -> pd.DataFrame:
    rows = []
    for name in estimates.index.unique("parameter"):
        row = {"Parameter": name}
        for fit_name, estimate in estimates.xs(name).iterrows():
            text = _format_estimate(estimate)
            row[f"{fit_name.capitalize()} fit"] = f"{text['Median']} ({text['95% interval']})"
        rows.append(row)
    return pd.DataFrame(rows)


def format_convergence(convergence: Convergence) -> pd.DataFrame:
    min_ess = MIN_ESS_PER_CHAIN * convergence.chain_count
    rows = [
        ["Highest R-hat", f"{convergence.r_hat:.3f}", f"at most {MAX_R_HAT}"],
        [
            "Lowest effective sample size",
            f"{np.floor(convergence.ess):,.0f}",
            f"at least {min_ess:,}",
        ],
        ["Divergent transitions", f"{convergence.divergence_count:,}", "0"],
    ]
    return pd.DataFrame(rows, columns=["Check", "Result", "Required"])


def format_flagged(flagged: pd.DataFrame, *, is_estimate: bool) -> pd.DataFrame:
    """Return rows of a table from `outliers`. `is_estimate` says that `observed` is no datum."""
    heading = ", ".join(str(name) for name in flagged.index.names if name is not None)
    rows = [
        [
            label,
            _format_value(row["observed"], _ESTIMATE_DIGITS if is_estimate else _DATA_DIGITS),
            _format_value(row["expected"], _ESTIMATE_DIGITS),
            f"{row['residual']:,.1f}" if np.isfinite(row["residual"]) else "impossible value",
            "over 99%" if row["p_outlier"] > 0.99 else f"{row['p_outlier']:.0%}",
        ]
        for label, (_, row) in zip(format_labels(flagged.index), flagged.iterrows(), strict=True)
    ]
    columns = [heading or "Label", "Observed", "Expected", "Residual", "Outlier probability"]
    return pd.DataFrame(rows, columns=columns)


def _format_prior(name: str, rows: pd.DataFrame) -> dict[str, str]:
    """Summarise one prior's rows of `compute_prior_sensitivity` by the median that moves most."""
    rows = rows.reset_index()
    factors = [_format_value(factor, 1) for factor in (rows["factor"].min(), rows["factor"].max())]
    most_affected = rows.loc[abs(rows["shift"]).fillna(0).idxmax()]
    selected = rows[rows["variable"] == most_affected["variable"]]
    uncertainty = (selected["95%"] - selected["5%"]).min() / 2
    medians = [format_to_precision(x, uncertainty) for x in selected["50%"].agg(["min", "max"])]
    return {
        "Prior of": name,
        "Scale multiplied by": " to ".join(factors),
        "Most affected": most_affected["variable"],
        "Range of its median": " to ".join(medians),
        "Largest shift": f"{abs(most_affected['shift']):.2f}",
    }


def format_sensitivity(sensitivity: pd.DataFrame) -> pd.DataFrame:
    """Return one row for each prior, from the scales at which its posterior could be computed."""
    computed = sensitivity[sensitivity["method"] != "failed"]
    priors = computed.groupby(level="prior", sort=False)
    return pd.DataFrame([_format_prior(str(name), rows) for name, rows in priors])
