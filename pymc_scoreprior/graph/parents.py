"""Protect a distribution and its random parents from PyMC's logp rewrites.

To derive the logp of a ``Censored`` or a ``CustomDist``, PyMC clones every random variable in the
graph. A cloned parent is no longer the model's variable, so parents are replaced by placeholders
while a logp is built.
"""

import copy
from collections.abc import Callable, Iterable
from typing import cast

import pytensor.tensor as pt
from pymc import SymbolicRandomVariable
from pytensor.graph import Variable, ancestors, graph_replace
from pytensor.tensor import TensorVariable
from pytensor.tensor.random.op import RandomVariable

from pymc_scoreprior.graph.parsing import Censored, Mixture, parse_distribution


def is_random(x: object) -> bool:
    """Return whether ``x`` is the output of a distribution's Op."""
    op = getattr(getattr(x, "owner", None), "op", None)
    return isinstance(op, RandomVariable | SymbolicRandomVariable)


def _has_random_ancestor(x: Variable) -> bool:
    return any(map(is_random, ancestors([x])))


def _build_with_placeholders(
    build: Callable[..., TensorVariable], arguments: list[TensorVariable], hidden: Iterable
) -> TensorVariable:
    """Return ``build(*arguments)``, during which the ``hidden`` variables are free inputs."""
    placeholders = {x: x.type() for x in hidden}
    if not placeholders:
        return build(*arguments)
    result = build(*graph_replace(arguments, placeholders))
    originals = {placeholder: x for x, placeholder in placeholders.items()}
    return cast(TensorVariable, graph_replace(result, originals, strict=False))


def build_with_fixed_parents(
    build: Callable[[TensorVariable], TensorVariable], dist: TensorVariable
) -> TensorVariable:
    """Return ``build(dist)``, with the nearest named random ancestors of ``dist`` hidden.

    This includes a ``Deterministic`` of random variables, since `pm.do` does not find its clone.
    """
    parents = [x for x in ancestors(dist.owner.inputs) if x.name and _has_random_ancestor(x)]
    reachable = set(ancestors(dist.owner.inputs, blockers=parents))
    return _build_with_placeholders(build, [dist], (x for x in parents if x in reachable))


def _list_arguments(dist: TensorVariable) -> list[Variable]:
    """Return the inputs of ``dist``, with each inner distribution replaced by its own inputs."""
    match parse_distribution(dist):
        case Mixture(weights=weights, components=components):
            return [weights, *(x for each in components for x in _list_arguments(each.variable))]
        case Censored(base=base, lower=lower, upper=upper):
            return [*_list_arguments(base.variable), lower, upper]
    return dist.owner.inputs


def build_with_fixed_arguments(
    build: Callable, dist: TensorVariable, value: TensorVariable
) -> TensorVariable:
    """Return ``build(dist, value)``, with ``value`` and each parameter hidden if it is random."""
    tensors = [x for x in (*_list_arguments(dist), value) if isinstance(x, TensorVariable)]
    return _build_with_placeholders(
        build, [dist, pt.as_tensor(value)], filter(_has_random_ancestor, tensors)
    )


def set_inlining[V: Variable](dist: V, allowed: bool) -> V:
    """Return ``dist``, with PyMC's inlining of it and of its parts forbidden or allowed again.

    PyMC inlines every ``Censored`` and ``CustomDist`` into plain operations before it asks a
    wrapper for its logp. After that, the family can no longer be identified.
    """
    if dist.name or not is_random(dist):
        return dist
    op, inputs = dist.owner.op, [set_inlining(part, allowed) for part in dist.owner.inputs]
    if getattr(op, "inlining_forbidden" if allowed else "inline_logprob", False):
        op = copy.copy(op)
        op.inline_logprob, op.inlining_forbidden = allowed, not allowed
    elif inputs == dist.owner.inputs:
        return dist
    return op.make_node(*inputs).outputs[dist.index]
