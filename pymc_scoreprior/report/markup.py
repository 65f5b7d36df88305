"""HTML in which every interpolated value is escaped, unless it is `Markup` already."""

import base64
import html
import io
import re
from collections.abc import Iterable
from string.templatelib import Template
from typing import TYPE_CHECKING, Any

import pandas as pd

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_DOTS_PER_INCH = 150


class Markup(str):
    """Text that is valid HTML, and is not escaped again."""


def _escape(value: Any, format_spec: str = "") -> str:
    return value if isinstance(value, Markup) else html.escape(format(value, format_spec))


def render(template: Template) -> Markup:
    """Return the HTML of a template string."""
    parts = [
        part if isinstance(part, str) else _escape(part.value, part.format_spec)
        for part in template
    ]
    return Markup("".join(parts))


def join_markup(parts: Iterable[str]) -> Markup:
    return Markup("\n".join(map(_escape, parts)))


def render_list(items: Iterable[str]) -> Markup:
    rows = join_markup(render(t"<li>{item}</li>") for item in items)
    return render(t"<ul>{rows}</ul>")


def render_notes(notes: Iterable[str]) -> Markup:
    """Return a list of the summary's notes, with the names between backticks as code."""
    return render_list(
        Markup(re.sub(r"`([\w.=+-]+)`", r"<code>\1</code>", _escape(x))) for x in notes
    )


def render_table(cells: pd.DataFrame) -> Markup:
    """Return a table of text. Its first column heads the rows, and its index is not shown."""
    header = join_markup(render(t'<th scope="col">{name}</th>') for name in cells.columns)
    rows = []
    for first, *others in cells.itertuples(index=False):
        data = join_markup(render(t"<td>{cell}</td>") for cell in others)
        rows.append(render(t'<tr><th scope="row">{first}</th>{data}</tr>'))
    return render(
        t'<div class="table"><table><thead><tr>{header}</tr></thead>'
        t"<tbody>{join_markup(rows)}</tbody></table></div>"
    )


def render_figure(figure: Figure, caption: str) -> Markup:
    """Return `figure` as an embedded PNG image, above its caption."""
    buffer = io.BytesIO()
    figure.savefig(buffer, format="png", dpi=_DOTS_PER_INCH, facecolor="white")
    data = base64.b64encode(buffer.getvalue()).decode()
    return render(
        t'<figure><img alt="{caption}" src="data:image/png;base64,{data}">'
        t"<figcaption>{caption}</figcaption></figure>"
    )
