"""The Hölder scores and the integrals that they need."""
