"""The three regressions, each with an answer that needs no robust method."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.optimize import root

from case_studies.data import load


@dataclass(frozen=True)
class Problem:
    title: str
    x: pd.Series
    y: pd.Series
    trusted: pd.Series
    """The response without its known faults: on fewer rows, or with the true values."""
    has_counts: bool = False

    def fit_reference(self) -> tuple[float, float]:
        """Return the maximum likelihood intercept and slope for the trusted response."""
        x, y = self.x[self.trusted.index].to_numpy(), self.trusted.to_numpy()
        design = np.column_stack([np.ones(len(x)), x - x.mean()])
        if self.has_counts:
            level, slope = root(
                lambda b: (y - np.exp(design @ b)) @ design, [np.log(y.mean()), 0]
            ).x
        else:
            level, slope = np.linalg.lstsq(design, y)[0]
        return level - slope * x.mean(), slope


def load_stars() -> Problem:
    """Four giants lie far from the main sequence, at extreme values of the predictor."""
    table = load("starsCYG").rename(index=lambda row: row + 1).rename_axis("star")
    y = table["log.light"].rename("log light")
    x = table["log.Te"].rename("log temperature")
    return Problem("Stars of CYG OB1", x, y, y.drop([11, 20, 30, 34]))


def load_calls() -> Problem:
    """The values of 1963 to 1970, a third of the data, stand off the line of the other years."""
    table = load("telef")
    table.index = pd.Index(1900 + table["Year"], name="year")
    y = table["Calls"].rename("calls (tens of millions)")
    x = table["Year"].rename("years since 1900")
    return Problem("Calls from Belgium", x, y, y.drop(range(1963, 1971)))


def load_vans() -> Problem:
    """Real monthly counts with a planted fault: from 1977, December holds the year's total."""
    table = load("vans")
    table.index = pd.Index([f"{y}-{m:02}" for y, m in table[["year", "month"]].values], name="date")
    true = table["VanKilled"].rename("van drivers killed")
    faulty = (table["month"] == 12) & (table["year"] >= 1977)
    y = true.mask(faulty, true.groupby(table["year"]).transform("sum"))
    x = (table["year"] - 1969 + (table["month"] - 1) / 12).rename("years since 1969")
    return Problem("Van drivers killed", x, y, true, has_counts=True)


PROBLEMS = {"stars": load_stars, "calls": load_calls, "vans": load_vans}
