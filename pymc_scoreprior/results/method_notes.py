"""The sentences of `summary` on the modes and on how each likelihood was fitted."""

import numpy as np

from pymc_scoreprior.estimation.compilation import select_compile_mode
from pymc_scoreprior.likelihood.discovery import Likelihood
from pymc_scoreprior.results.fit import Fit
from pymc_scoreprior.results.outliers import build_group_table

# A mode with a smaller fraction of the draws is not mentioned.
_MIN_MODE_FRACTION = 0.02
_MAX_LISTED_GROUPS = 10


def _describe_modes(fit: Fit) -> str:
    if fit.record.get("modes") is None:
        return "Modes were not searched for, so the chains may have missed one."
    fractions = [
        f"{s:.0%}" for s in sorted(fit.record["modes"], reverse=True) if s >= _MIN_MODE_FRACTION
    ]
    if len(fractions) == 1:
        return "The search found one mode that holds mass."
    return (
        f"The posterior has {len(fractions)} modes, with {', '.join(fractions[:-1])} and "
        f"{fractions[-1]} of the draws. The table averages over them; `mode` in `sample_stats` "
        "tells them apart."
    )


def _describe_refinement(fit: Fit, likelihood: Likelihood) -> list[str]:
    name, entry = likelihood.name, fit.record["likelihoods"][likelihood.name]
    outlier_count, row_count = (
        entry["outlier_counts"][fit.select_mode()],
        likelihood.get_observed_mask().sum(),
    )
    notes = [
        f"{name} has a refined fit, which sets aside {outlier_count} of its {row_count} rows "
        f"({outlier_count / row_count:.0%}) as outliers. `outliers` names them."
        if outlier_count
        else f"{name} has a refined fit, which found no outliers and keeps every row."
    ]
    if not entry["family_fits"]:
        notes.append(
            f"The family of {name} does not fit: even without outliers, the data are skewed, "
            "bounded or overdispersed. Rows in its tails are kept, so that the mean is not biased. "
            "Choose another family before you rely on predictions."
        )
    if entry["weight"] < 1:
        notes.append(
            f"The intervals are {entry['weight'] ** -0.5:.1f} times as wide as the family implies, "
            f"to allow for the overdispersion of {name}."
        )
    if not entry["converged"]:
        notes.append(
            f"The refinement of {name} did not converge: some rows moved between the inliers and "
            "the outliers in its last round. Check that another seed gives the same estimates."
        )
    return notes


def _describe_score(fit: Fit, likelihood: Likelihood) -> list[str]:
    pseudo, name = likelihood.build_pseudo_likelihood(), likelihood.name
    evaluate = fit.compile_function(
        [pseudo.inlier_fraction, pseudo.degeneracy_penalty], mode=select_compile_mode([likelihood])
    )
    inlier_fraction, penalty = np.array([evaluate(draw) for draw in fit.iterate_draws(200)]).T
    calibrated = fit.record.get("likelihoods", {}).get(name, {}).get("calibrated")
    active = np.mean(penalty > 0)
    return [
        f"{name} has the score's own posterior, with gamma {likelihood.score.gamma:g} and weight "
        f"{likelihood.learning_rate.get_value():.3g}, "
        f"which was {'' if calibrated else 'not '}calibrated.",
        f"The model explains about {np.median(inlier_fraction):.0%} of {name}.",
        f"The barrier against collapse is not active for {name}."
        if active < 0.05
        else f"The barrier against collapse is active in {active:.0%} of the draws for {name}: "
        "there are many outliers or ties, or the family is too narrow. Scales may be overstated.",
    ]


def _describe_groups(fit: Fit, name: str) -> str:
    table = build_group_table(fit, name)
    labels = [str(label) for label in table.index[table["outlier"]]]
    if not labels:
        return f"None of the {len(table)} groups of {name} is outlying."
    listed = ", ".join(labels[:_MAX_LISTED_GROUPS])
    if len(labels) > _MAX_LISTED_GROUPS:
        listed += ", ..."
    return (
        f"Outlying among the {len(table)} groups of {name}: {listed}. Each keeps its own effect, "
        "and is left out of the population's mean and scale."
    )


def build_method_notes(fit: Fit) -> list[str]:
    """Return sentences on the modes, and on each likelihood's method, outliers and family."""
    notes = [_describe_modes(fit)]
    for likelihood in fit.find_likelihoods():
        if fit.get_contamination(likelihood) is not None:
            notes += _describe_refinement(fit, likelihood)
        elif likelihood.is_robust:
            notes += _describe_score(fit, likelihood)
    return notes + [_describe_groups(fit, name) for name in fit.group_names]
