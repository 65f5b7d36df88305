"""One row of the table that drives the power integral tests."""

from collections.abc import Callable
from dataclasses import dataclass


@dataclass(frozen=True)
class Case:
    name: str  # the family as PyMC exports it; a variant follows in brackets
    dist: Callable  # scalar tensors -> a variable made by `.dist()`
    points: list  # tuples of floats, one for each argument of `dist`
    reference: Callable  # (gamma, *floats) -> log integral by SciPy or mpmath; inf if divergent
