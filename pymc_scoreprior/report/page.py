"""The sections of the HTML report, for a reader who is not a statistician."""

from importlib.resources import files
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from pymc_scoreprior.plots import plot_residuals
from pymc_scoreprior.plots.axes import MAX_ELEMENT_COUNT
from pymc_scoreprior.plots.estimates import compute_figure_size, draw_estimates
from pymc_scoreprior.plots.rows import RESIDUAL_FIGURE_SIZE
from pymc_scoreprior.report import tables
from pymc_scoreprior.report.content import Content, OrdinaryComparison
from pymc_scoreprior.report.markup import (
    Markup,
    join_markup,
    render,
    render_figure,
    render_list,
    render_notes,
    render_table,
)
from pymc_scoreprior.results.convergence import Convergence

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_MAX_LISTED_ROW_COUNT = 50
_CONTENT_SECURITY_POLICY = "default-src 'none'; img-src data:; style-src 'unsafe-inline'"


def _create_figure(size: tuple[float, float]) -> Figure:
    """Return a figure that pyplot does not know, so that no window or notebook shows it."""
    from matplotlib.figure import Figure  # Slow to import.

    return Figure(figsize=size, layout="constrained")


def _render_paragraph(text: str) -> Markup:
    return render(t"<p>{text}</p>")


def _render_section(heading: str, *parts: str) -> Markup:
    return render(t"<section><h2>{heading}</h2>{join_markup(parts)}</section>")


def _render_warning(subject: str, convergence: Convergence) -> str:
    if not convergence.problems:
        return ""
    return render(
        t'<p class="warning"><strong>{subject} has not converged, so its results are '
        t"unreliable:</strong> {convergence.describe_problems()}.</p>"
    )


def _describe_flags(table: pd.DataFrame, noun: str, name: str) -> str:
    flagged_count, count = table["outlier"].sum(), table["residual"].notna().sum()
    verb = "are" if flagged_count > 1 else "is"
    return f"{flagged_count or 'None'} of the {count:,} {noun} of {name} {verb} flagged."


def _describe_change(comparison: OrdinaryComparison) -> str:
    robust, ordinary = (comparison.estimates.xs(key, level="fit") for key in ("robust", "ordinary"))
    is_inside = ordinary["median"].reindex(robust.index).between(robust["lower"], robust["upper"])
    if is_inside.all():
        return "Every median of the ordinary fit lies within the robust fit's 95% interval."
    names = list(robust.index[~is_inside])
    listed = ", ".join(names[:MAX_ELEMENT_COUNT])
    if len(names) > MAX_ELEMENT_COUNT:
        listed += f" and {len(names) - MAX_ELEMENT_COUNT} more"
    return f"An ordinary fit moves {listed} outside the robust fit's 95% interval."


def _render_overview(content: Content) -> Markup:
    findings = [] if content.convergence.problems else ["The fit passes the convergence checks."]
    findings += [_describe_flags(x, "rows", name) for name, x in content.row_tables.items()]
    findings += [_describe_flags(x, "groups", name) for name, x in content.group_tables.items()]
    if content.comparison is not None and not content.comparison.convergence.problems:
        findings.append(_describe_change(content.comparison))
    return join_markup([_render_warning("The fit", content.convergence), render_list(findings)])


def _render_estimates(content: Content) -> Markup:
    text = "Given the model and the data, each parameter lies in its interval with probability 95%."
    if content.is_robust:
        text += " The fit is robust: it describes the data apart from any outliers."
    if content.omitted_names:
        text += f" Not shown: {', '.join(content.omitted_names)}."
    return _render_section(
        "Estimates",
        _render_paragraph(text),
        render_table(tables.format_estimates(content.estimates)),
        render_notes(content.method_notes),
    )


def _render_convergence(convergence: Convergence) -> Markup:
    text = (
        f"The estimates come from simulation, with {convergence.draw_count:,} draws in each of "
        f"{convergence.chain_count} chains. R-hat is near 1 if the chains agree. The effective "
        "sample size is the number of independent draws that they are worth. A divergent "
        "transition means that the sampler may have missed part of the distribution."
    )
    table = render_table(tables.format_convergence(convergence))
    return _render_section("Convergence", _render_paragraph(text), table)


def _render_flagged(table: pd.DataFrame, noun: str, name: str) -> Markup:
    flagged, text = table[table["outlier"]], _describe_flags(table, noun, name)
    if len(flagged) > _MAX_LISTED_ROW_COUNT:
        largest = np.argsort(-abs(flagged["residual"].to_numpy()))[:_MAX_LISTED_ROW_COUNT]
        flagged = flagged.iloc[np.sort(largest)]
        text += f" These {_MAX_LISTED_ROW_COUNT} have the largest residuals."
    figure = _create_figure(RESIDUAL_FIGURE_SIZE)
    plot_residuals(table, figure=figure)
    caption = (
        f"Residuals of {name}. If the model suits the data, the points on the left follow the "
        "line, and the unflagged points on the right show no pattern."
    )
    return join_markup(
        [
            render(t"<h3>{noun.capitalize()} of {name}</h3><p>{text}</p>"),
            render_table(tables.format_flagged(flagged, is_estimate=noun == "groups"))
            if len(flagged)
            else "",
            render_figure(figure, caption),
        ]
    )


def _render_outliers(content: Content) -> str:
    if not content.row_tables:
        return ""
    text = (
        "A flag means that the model does not explain a value, not that the value is wrong. The "
        "residual is its distance from the expected value, on a scale where 99.7% of the values "
        "that follow the model lie between -3 and 3."
    )
    if not content.is_robust:
        text += " This is an ordinary fit, so flagged values have their full effect on it."
    elif any((x["outlier"] & (x["weight"] > 0.5)).any() for x in content.row_tables.values()):
        text += " A flagged value with an outlier probability below 50% is unusual, but is kept."
    return _render_section(
        "Flagged values",
        _render_paragraph(text),
        *(_render_flagged(table, "rows", name) for name, table in content.row_tables.items()),
        *(_render_flagged(table, "groups", name) for name, table in content.group_tables.items()),
    )


def _render_comparison(content: Content) -> str:
    heading, comparison = "What the flagged values change", content.comparison
    if comparison is None and content.has_impossible_rows:
        text = "Some values are impossible under the model, so it has no ordinary fit to compare."
        return _render_section(heading, _render_paragraph(text))
    if comparison is None:
        return ""
    estimates = comparison.estimates
    caption = "The robust and the ordinary estimates."
    shifts = tables.compute_shifts(estimates)
    if len(shifts) > MAX_ELEMENT_COUNT:
        caption = f"The {MAX_ELEMENT_COUNT} estimates that change most, relative to their interval."
    most_changed = abs(shifts).nlargest(MAX_ELEMENT_COUNT).index
    plotted = estimates[estimates.index.isin(most_changed, level="parameter")]
    figure = _create_figure(compute_figure_size(plotted))
    draw_estimates(plotted, figure)
    text = (
        "The ordinary fit is the same model without any allowance for outliers. "
        f"{_describe_change(comparison)} The table gives medians and 95% intervals."
    )
    return _render_section(
        heading,
        _render_warning("The ordinary fit", comparison.convergence),
        _render_paragraph(text),
        render_table(tables.format_comparison(estimates)),
        render_figure(figure, caption),
    )


def _render_sensitivity(sensitivity: pd.DataFrame) -> Markup:
    text = (
        "The scale of each prior was moved down and up, one prior at a time. The shift is the "
        "change in a median, in standard deviations of the estimate. Below 0.3 it matters little."
    )
    failed = sensitivity[sensitivity["method"] == "failed"].index.droplevel("variable").unique()
    if len(failed):
        cases = ", ".join(f"{name} at {factor:g} times its scale" for name, factor in failed)
        text += f" These fits did not converge, so the shifts may be larger: {cases}."
    table = render_table(tables.format_sensitivity(sensitivity))
    return join_markup([_render_paragraph(text), table])


def _render_priors(content: Content) -> Markup:
    notes = content.prior_notes or ["It was not assessed, because the model has no Lomax prior."]
    table = _render_sensitivity(content.sensitivity) if len(content.sensitivity) else ""
    return _render_section("Sensitivity to the priors", render_notes(notes), table)


def render_page(content: Content, title: str) -> Markup:
    """Return the whole HTML document."""
    style = Markup(files("pymc_scoreprior.report").joinpath("page.css").read_text("utf-8"))
    sections = [
        _render_overview(content),
        _render_estimates(content),
        _render_convergence(content.convergence),
        _render_outliers(content),
        _render_comparison(content),
        _render_priors(content),
    ]
    return render(t"""<!doctype html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="{_CONTENT_SECURITY_POLICY}">
<title>{title}</title>
<style>{style}</style>
</head>
<body><main>
<h1>{title}</h1>
{join_markup(sections)}
</main></body>
</html>
""")
