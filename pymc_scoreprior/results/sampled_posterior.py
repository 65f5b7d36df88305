"""The posterior that a fit sampled, as a plain PyMC model with its draws."""

import math
from collections.abc import Sequence

import numpy as np
import pymc as pm
from pymc.model.fgraph import model_from_fgraph

from pymc_scoreprior.contamination.model import build_contaminated_model
from pymc_scoreprior.contamination.two_groups import Contamination, Partition
from pymc_scoreprior.likelihood.discovery import find_likelihoods
from pymc_scoreprior.likelihood.labels import transpose_like_model
from pymc_scoreprior.likelihood.model_graph import convert_to_graph
from pymc_scoreprior.results.fit import Fit
from pymc_scoreprior.results.group_priors import add_group_priors, reparametrise_groups
from pymc_scoreprior.results.record import CONTAMINATION_GROUP, read_group

type Draws = dict[str, np.ndarray]
"""Arrays by variable name. The first axis holds the draws, one chain after another."""

CHAIN_COUNT = 4


def read_partition(fit: Fit, mode: int | None = None) -> Partition:
    """Return the contamination of each refined likelihood in `mode`."""
    mode, partition = fit.select_mode(mode), {}
    for likelihood in fit.find_likelihoods():
        if (log_densities := fit.get_contamination(likelihood)) is not None:
            stored, name = read_group(fit.tree, CONTAMINATION_GROUP), f"{likelihood.name}_p_outlier"
            # In a result without outlier probabilities, only the excluded rows count as outliers.
            probabilities = stored[name].to_numpy() if name in stored else log_densities == np.inf
            partition[likelihood.name] = Contamination(log_densities[mode], probabilities[mode])
    return partition


def _remove_initial_values(model: pm.Model) -> pm.Model:
    """Return a copy of `model` that PyMC's model transforms accept."""
    fgraph, _ = convert_to_graph(model)
    return model_from_fgraph(fgraph, mutate_fgraph=True)


def build_sampled_model(
    fit: Fit, partition: Partition, *, keeps_variables: bool = False
) -> pm.Model:
    """Return a copy of the model whose posterior, for `read_partition(fit)`, is the sampled one.

    Imputing the spikes of a series and standardising group effects add free variables, of which
    `fit` has no draws. With `keeps_variables`, the rows after a spike are left out instead, and the
    effects keep their form.
    """
    log_contamination = {name: each.log_density for name, each in partition.items()}
    learning_rates = {
        each.name: float(each.learning_rate.get_value()) for each in fit.find_likelihoods()
    }
    imputed = None if keeps_variables else partition
    model = build_contaminated_model(fit.model, log_contamination, learning_rates, imputed)
    if not keeps_variables:
        return _remove_initial_values(reparametrise_groups(fit, model))
    add_group_priors(fit, model)
    return _remove_initial_values(model)


def validate_scores(fit: Fit) -> None:
    """Raise an error if a score that was sampled differs from the model's, which a refit uses."""
    for recorded, current in zip(fit.find_likelihoods(), find_likelihoods(fit.model), strict=True):
        is_same = (
            recorded.score.gamma == current.score.gamma and recorded.score.phi == current.score.phi
        )
        if fit.get_contamination(recorded) is None and not is_same:
            raise ValueError(
                f"`{recorded.name}` was sampled with {recorded.score}, but the model has "
                f"{current.score}. Pass a model with the score that was sampled."
            )


def select_partition(fit: Fit, mode: int | None = None) -> np.ndarray:
    """Return whether each draw has the same contamination as those of `mode`."""
    mode = fit.select_mode(mode)
    is_selected = np.ones(fit.size, bool)
    for likelihood in fit.find_likelihoods():
        if (contamination := fit.get_contamination(likelihood)) is not None:
            is_selected &= (contamination == contamination[mode]).all(axis=1)[fit.mode_labels]
    return is_selected


def extract_draws(fit: Fit, names: Sequence[str], is_selected: np.ndarray) -> Draws:
    """Return the selected draws of the variables `names`, with the model's order of axes."""
    draws = {}
    for name in names:
        values = transpose_like_model(fit.model, name, fit.posterior[name]).values
        draws[name] = values.reshape(fit.size, *values.shape[2:])[is_selected]
    return draws


def split_chains(values: np.ndarray) -> np.ndarray:
    """Return `values` with its first axis cut into `CHAIN_COUNT` consecutive parts."""
    length = len(values) // CHAIN_COUNT
    return values[: CHAIN_COUNT * length].reshape(CHAIN_COUNT, length, *values.shape[1:])


def compute_ess(values: np.ndarray, method: str = "bulk") -> np.ndarray:
    """Return the effective sample size of each element of `values`, at most the draw count."""
    import arviz_stats  # Slow to import.

    chains = split_chains(values).astype(float)
    with np.errstate(all="ignore"):
        ess = arviz_stats.ess(chains, method=method, chain_axis=0, draw_axis=1)
    return np.fmin(ess, len(values))


def compute_max_rhat(draws: Draws) -> float:
    """Return the largest R-hat in `draws`. Constant elements are left out."""
    import arviz_stats  # Slow to import.

    columns = np.hstack([values.reshape(len(values), -1) for values in draws.values()])
    chains = split_chains(columns[:, (columns != columns[0]).any(axis=0)]).astype(float)
    if not chains.size:
        return math.inf
    with np.errstate(all="ignore"):
        return float(np.max(arviz_stats.rhat(chains, chain_axis=0, draw_axis=1)))
