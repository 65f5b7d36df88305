"""The parts of `eight_schools`: its data, its exact posterior and its forest plot."""
