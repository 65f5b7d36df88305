"""Write a study's table as CSV in which a spreadsheet reads every label as text."""

from pathlib import Path
from typing import Any

import pandas as pd

# A spreadsheet evaluates a cell that starts with one of these as a formula.
_FORMULA_PREFIXES = ("=", "+", "-", "@", "\t", "\r")


def _escape_text(value: Any) -> Any:
    is_formula = isinstance(value, str) and value.startswith(_FORMULA_PREFIXES)
    return f"'{value}" if is_formula else value


def write_csv(table: pd.DataFrame, path: Path) -> None:
    """Write `table` to `path`, with an apostrophe before any text that would start a formula."""
    escaped = table.map(_escape_text).rename(index=_escape_text, columns=_escape_text)
    escaped.rename_axis(index=list(map(_escape_text, table.index.names))).to_csv(path)
