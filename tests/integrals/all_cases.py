"""The table of cases that drives the power integral tests."""

from tests.integrals import cases_closed, cases_counts, cases_numeric

CLOSED = cases_closed.CASES
NUMERICAL = [*cases_counts.CASES, *cases_numeric.CASES]
CASES = [*CLOSED, *NUMERICAL]


def get_exported_name(case):
    """Return the exported name of a case's family, without its variant."""
    return case.name.partition("[")[0].strip()
