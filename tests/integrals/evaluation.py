"""Evaluate graphs without compiling them."""

import numpy as np
import pytensor
from pytensor.graph.traversal import ancestors

from pymc_scoreprior.graph.parents import is_random
from pymc_scoreprior.graph.tensors import INTERPRET


def compile_interpreted(inputs, outputs):
    """Return a function that ignores floating-point warnings from unselected branches."""
    function = pytensor.function(inputs, outputs, mode=INTERPRET, on_unused_input="ignore")
    return np.errstate(all="ignore")(lambda *args: function(*args))


def evaluate_graph(x, *, allow_random=False):
    """Return the value of ``x``, whose graph must not draw unless ``allow_random`` is set."""
    assert allow_random or not any(map(is_random, ancestors([x])))
    return compile_interpreted([], x)()
