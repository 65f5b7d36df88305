"""The data of a meta-analysis, checked: effects, standard errors and moderators."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
import pymc as pm

import pymc_scoreprior as sp

from ..inputs import read_vector, validate_distinct, validate_rows


@dataclass(frozen=True)
class Studies:
    effects: np.ndarray
    standard_errors: np.ndarray
    labels: list[Any]
    moderators: pd.DataFrame
    """One column for each coefficient. A categorical moderator has become indicator columns."""
    levels: Mapping[Any, list[Any] | None]
    """The levels of each moderator as it was given, or `None` for a numeric one."""

    @property
    def centre(self) -> np.ndarray:
        return self.moderators.to_numpy().mean(axis=0)

    @property
    def design(self) -> np.ndarray:
        """The matrix that multiplies `mu` and `beta`."""
        return np.c_[np.ones(len(self.effects)), self.moderators.to_numpy() - self.centre]


def get_studies(model: pm.Model) -> Studies:
    """Return the data that `build_model` stored in `model`."""
    if not hasattr(model, "specification"):
        raise TypeError("`model` must be the one that `build_model` returned, and not a copy.")
    return vars(model)["specification"]


def compute_typical_variance(design: np.ndarray, standard_errors: np.ndarray) -> float:
    """Return Higgins and Thompson's (2002) typical sampling variance, against which I² is taken."""
    degrees_of_freedom = design.shape[0] - design.shape[1]
    if degrees_of_freedom <= 0:
        return float(np.median(standard_errors**2))
    basis = np.linalg.qr(design / standard_errors[:, None]).Q
    leverages = (basis**2).sum(axis=1)
    return float(degrees_of_freedom / ((1 - leverages) / standard_errors**2).sum())


def read_studies(
    effects: Any, standard_errors: Any, moderators: Any, labels: Iterable[Any] | None
) -> Studies:
    """Check the data arguments of `eight_schools.build_model`, and match them by index."""
    if effects is None or standard_errors is None:
        raise ValueError("Give both `effects` and `standard_errors`, or neither.")
    effect_values = read_vector(effects, "effects")
    error_values = read_vector(standard_errors, "standard_errors")
    validate_rows(
        error_values > 0,
        error_values,
        "`standard_errors` must be positive",
        "Correct that value, or drop the study.",
    )
    arguments = {"effects": effects, "standard_errors": standard_errors, "moderators": moderators}
    indexes = {
        name: values.index.to_flat_index()
        for name, values in arguments.items()
        if isinstance(values, pd.Series | pd.DataFrame)
    }
    row_count = len(effect_values)
    studies = Studies(
        effects=effect_values,
        standard_errors=error_values[
            _match_rows("standard_errors", len(error_values), row_count, indexes)
        ],
        labels=_read_labels(labels, row_count, indexes),
        moderators=pd.DataFrame(np.empty((row_count, 0))),
        levels={},
    )
    if moderators is None:
        return studies
    table = _convert_to_table(moderators)
    levels = {name: _find_levels(column) for name, column in table.items()}
    encoded = encode_moderators(table, levels)
    encoded = encoded.iloc[_match_rows("moderators", len(table), row_count, indexes)]
    studies = replace(studies, moderators=encoded, levels=levels)
    _validate_design(studies)
    return studies


def encode_moderators(moderators: Any, levels: Mapping[Any, list[Any] | None]) -> pd.DataFrame:
    """Return numeric columns, with one indicator for each level of a category but its first."""
    table = _convert_to_table(moderators)
    if len(levels) == 1 == table.shape[1] and table.columns[0] == 0:
        table.columns = list(levels)
    columns = {}
    for name, categories in levels.items():
        if name not in table:
            raise ValueError(f"`moderators` has no column {name!r}. Give all of {list(levels)}.")
        column = table[name]
        if categories is None:
            columns[str(name)] = read_vector(column, f"moderators[{name!r}]")
            continue
        is_known = column.isin(categories).to_numpy()
        if not is_known.all():
            index = is_known.argmin()
            raise ValueError(
                f"`moderators[{name!r}]` is {column.iloc[index]!r} at index {index}. Use one of "
                f"{categories}, or drop that row from all arguments."
            )
        for level in categories[1:]:
            columns[f"{name}[{level}]"] = (column == level).to_numpy(float)
    return pd.DataFrame(columns, index=table.index)


def _convert_to_table(moderators: Any) -> pd.DataFrame:
    if np.ma.isMaskedArray(moderators):
        moderators = sp.read_array(moderators, "moderators")
    try:
        table = pd.DataFrame(moderators).infer_objects()
    except ValueError as error:
        raise ValueError(
            "`moderators` must be a vector, a table or a dictionary of columns, with one row for "
            "each study."
        ) from error
    validate_distinct(table.columns, "The columns of `moderators`", "Rename or drop one of them.")
    return table


def _find_levels(column: pd.Series) -> list[Any] | None:
    """Return the levels that occur in a column of text or categories, and otherwise `None`."""
    is_categorical = isinstance(column.dtype, pd.CategoricalDtype)
    if not is_categorical and pd.api.types.infer_dtype(column) != "string":
        return None
    levels = list(pd.Categorical(column).remove_unused_categories().categories)
    if len(levels) < 2:
        raise ValueError(f"`moderators[{column.name!r}]` has only the level {levels}. Drop it.")
    return levels


def _validate_design(studies: Studies) -> None:
    design, names = studies.design, studies.moderators.columns
    if design.shape[1] >= design.shape[0]:
        raise ValueError(
            f"`moderators` and the mean need {design.shape[1]} coefficients, which is too many for "
            f"{design.shape[0]} studies. Drop moderators, or combine their levels."
        )
    normalised = design / np.maximum(abs(design).max(axis=0), np.finfo(float).tiny)
    for count, name in enumerate(names, start=2):
        if np.linalg.matrix_rank(normalised[:, :count], rtol=1e-7) < count:
            raise ValueError(
                f"Column {name!r} of `moderators` is constant, or follows from the columns before "
                "it. Drop it: the model has its own intercept."
            )


def _match_rows(
    name: str, length: int, row_count: int, indexes: Mapping[str, pd.Index]
) -> np.ndarray:
    """Return the positions in the argument `name` of the rows of the first labelled argument."""
    if length != row_count:
        raise ValueError(
            f"There are {row_count} `effects` but {length} `{name}`. Give one for each study."
        )
    if name not in indexes:
        return np.arange(length)
    reference_name, reference = next(iter(indexes.items()))
    if indexes[name].equals(reference):
        return np.arange(length)
    is_matched = reference.isin(indexes[name]) & ~reference.duplicated()
    if not is_matched.all():
        raise ValueError(
            f"The indexes of `{reference_name}` and `{name}` name different studies, starting with "
            f"{reference[is_matched.argmin()]!r}. Take them from one table, or pass arrays."
        )
    return indexes[name].get_indexer(reference)


def _read_labels(
    labels: Iterable[Any] | None, row_count: int, indexes: Mapping[str, pd.Index]
) -> list[Any]:
    if labels is None:
        labels = next(iter(indexes.values()), range(row_count))
    result = [str(label) if isinstance(label, tuple) else label for label in labels]
    if len(result) != row_count:
        raise ValueError(f"There are {row_count} `effects` but {len(result)} `labels`.")
    validate_distinct(pd.Index(result), "The labels of the studies", "Pass distinct `labels`.")
    return result
