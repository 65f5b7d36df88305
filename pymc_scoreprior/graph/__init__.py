"""Tools for PyTensor graphs: distributions, compilation modes and fused Ops."""
