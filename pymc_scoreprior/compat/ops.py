"""Private names that PyMC and PyTensor give to an Op and to a dispatcher on Ops."""

from pymc.distributions.mixture import _HurdleRV as HurdleRV
from pytensor.graph.replace import _vectorize_node as vectorize_node_dispatcher

__all__ = ["HurdleRV", "vectorize_node_dispatcher"]
