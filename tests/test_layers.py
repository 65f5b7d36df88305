"""Imports run one way, and the ready models and the studies use public names only."""

import ast
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
PACKAGE = "pymc_scoreprior"
# Each layer may import only from itself and those before it.
LAYERS = [
    "compat",
    "graph",
    "priors",
    "integrals",
    "scores",
    "likelihood",
    "contamination",
    "estimation",
    "groups",
    "results",
    "inference",
    "plots",
    "report",
    "simulation",
    "bambi",
    "__init__",
    "models",
]


def find_imported_layers(path):
    modules = []
    for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
        if isinstance(node, ast.ImportFrom):
            modules.append(node.module)
        elif isinstance(node, ast.Import):
            modules.extend(alias.name for alias in node.names)
    return {module.split(".")[1] for module in modules if module.startswith(f"{PACKAGE}.")}


def test_imports_run_one_way():
    for path in (ROOT / PACKAGE).rglob("*.py"):
        layer = path.relative_to(ROOT / PACKAGE).parts[0].removesuffix(".py")
        assert find_imported_layers(path) <= set(LAYERS[: LAYERS.index(layer) + 1]), path


@pytest.mark.parametrize(
    "path",
    sorted([*ROOT.glob("models/**/*.py"), *ROOT.glob("case_studies/**/*.py")]),
    ids=lambda path: path.stem,
)
def test_models_and_studies_import_only_documented_modules(path):
    assert find_imported_layers(path) <= {"models", "simulation"}
