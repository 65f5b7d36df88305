"""The documented table of families follows from the rules and their tests."""

from pymc_scoreprior.integrals.registry import REGISTERED_RULES
from tests.integrals.family_table import PAGE, TABLE, parse_tested_examples, render_page

# Read at collection, before any test or documentation example registers a family of its own.
BUILT_IN = set(REGISTERED_RULES)


def test_page_is_current():
    page = PAGE.read_text(encoding="utf-8")
    assert TABLE.search(page)
    assert page == render_page(), "Run `python -m tests.integrals.family_table`."


def test_every_closed_form_has_a_case():
    assert BUILT_IN - {dist.family for _, dist in parse_tested_examples()} == set()
