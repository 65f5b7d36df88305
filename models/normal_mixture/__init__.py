"""The parts of `mixture`: its data, its sampler, its labels, its outliers and its plot."""
