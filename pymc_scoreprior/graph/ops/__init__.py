"""PyTensor Ops that make a score fast. Each equals a plain graph, and changes no result."""
