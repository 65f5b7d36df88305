"""Sphinx settings. Build the manual with ``python -m sphinx -W docs docs/_build``."""

import sys
from pathlib import Path

# Document this checkout, whichever version is installed.
sys.path.insert(0, str(Path(__file__).parents[1]))

project = "pymc_scoreprior"
extensions = ["myst_parser", "sphinx.ext.autodoc", "sphinx.ext.napoleon"]
default_role = "py:obj"
autodoc_typehints = "description"
autodoc_typehints_description_target = "documented"
autodoc_inherit_docstrings = False
# GitHub gives every heading an anchor, and the pages link to them.
myst_heading_anchors = 6
# The examples have lines of 100 characters.
html_theme_options = {"page_width": "1200px", "sidebar_width": "260px"}
