"""Write the table in docs/families.md: `python -m tests.integrals.family_table`."""

import re
from pathlib import Path

import pytensor.tensor as pt

from pymc_scoreprior.graph.parsing import parse_distribution
from pymc_scoreprior.integrals.rules import RULES, select_dominant_rule
from tests.integrals.all_cases import CASES, get_exported_name
from tests.integrals.other_families import NEED_DATA, OTHERS, UNSUPPORTED

PAGE = Path(__file__).parents[2] / "docs" / "families.md"
TABLE = re.compile(r"^\| Method \| Families \|\n(\|.*\n)*", re.MULTILINE)


def parse_tested_examples():
    """Return the name and the parsed distribution of every family whose integral is tested."""
    examples = [(get_exported_name(c), c.dist(*map(pt.as_tensor, c.points[0]))) for c in CASES]
    examples += [(name, create()) for name, create in (OTHERS | NEED_DATA).items()]
    return [(name, parse_distribution(dist)) for name, dist in examples]


def render_page():
    """Return the page with one row for each method, in the order of dispatch."""
    families = {"closed form": set()} | {rule.name: set() for rule in RULES}
    for name, dist in parse_tested_examples():
        families[select_dominant_rule(dist).name].add(name)
    families["unsupported"] = families.pop("unsupported") | (UNSUPPORTED.keys() - NEED_DATA)
    table = "| Method | Families |\n|---|---|\n"
    for method, names in families.items():
        if names:
            table += f"| {method} | {', '.join(f'`{name}`' for name in sorted(names))} |\n"
    return TABLE.sub(table, PAGE.read_text(encoding="utf-8"))


if __name__ == "__main__":
    PAGE.write_text(render_page(), encoding="utf-8")
