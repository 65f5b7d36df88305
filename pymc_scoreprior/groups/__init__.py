"""Find the outlying groups of a hierarchical model, and give each a prior of its own."""
