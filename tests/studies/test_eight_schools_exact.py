"""The quadrature against values computed apart from this code base."""

import numpy as np
import pytest

from case_studies.eight_schools.exact import exact_posterior
from case_studies.eight_schools.priors import PRIORS, lomax
from case_studies.eight_schools.tables import summarise_exact
from models.eight_schools import SCHOOLS

# Mean and 2.5, 50, 97.5% of tau2; mean of mu; mean of school A. Right to the digits shown.
REFERENCE = {
    "lomax_variance": "3.378 0.0247 0.935 22.52 7.708 7.979",
    "inverse_gamma_variance": "3.796 0.268 1.374 22.99 7.711 8.018",
    "lomax_sd": "7.009 0.0005 0.603 58.87 7.724 8.206",
    "half_cauchy_sd": "23.85 0.0154 7.696 145.5 7.803 9.333",
    "flat_sd": "75.16 0.0589 27.44 430.7 7.932 11.400",
}


@pytest.mark.parametrize("prior", PRIORS, ids=lambda prior: prior.key)
def test_quadrature_matches_every_digit_of_the_reference(prior):
    values = summarise_exact(exact_posterior(SCHOOLS["effect"], SCHOOLS["standard_error"], prior))
    for value, expected in zip(values.values(), REFERENCE[prior.key].split(), strict=True):
        decimals = len(expected.partition(".")[2])
        assert f"{value:.{decimals}f}" == expected


def test_quadrature_on_three_groups():
    exact = exact_posterior([-2, 0, 3], [1, 1, 1], lomax("sd"))
    tau = np.sqrt([exact.tau2_quantile(p) for p in (0.05, 0.5, 0.95)])
    np.testing.assert_allclose(tau, [0.55, 2.06, 6.29], atol=0.005)


def test_a_tiny_scale_gives_the_fixed_effect_estimate():
    y, se = SCHOOLS["effect"], SCHOOLS["standard_error"]
    exact = exact_posterior(y, se, lomax("variance", 1e-10))
    np.testing.assert_allclose(exact.theta_mean, np.average(y, weights=se**-2), rtol=1e-8)
    np.testing.assert_allclose(exact.theta_sd, (se**-2).sum() ** -0.5, rtol=1e-8)
