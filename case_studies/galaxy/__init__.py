"""Normal mixtures: simulated ones, and the velocities of 82 galaxies."""
