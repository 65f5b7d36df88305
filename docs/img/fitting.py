"""Draw the figures of fitting.md and diagnostics.md: ``python docs/img/fitting.py``."""

import contextlib
import re
import tempfile
from pathlib import Path

IMAGE_DIRECTORY = Path(__file__).resolve().parent


def run_examples(page_name: str) -> dict:
    """Run the Python blocks of a page, and return the names that they define."""
    text = (IMAGE_DIRECTORY.parent / page_name).read_text(encoding="utf-8")
    namespace = {}
    with tempfile.TemporaryDirectory() as directory, contextlib.chdir(directory):
        for block in re.findall(r"```python\n(.*?)```", text, re.S):
            exec(block, namespace)
    return namespace


diagnostics = run_examples("diagnostics.md")
diagnostics["prior_axes"].figure.set_size_inches(6.4, 3.2)
figures = {
    "fitting": run_examples("fitting.md")["figure"],
    "diagnostics_prior": diagnostics["prior_axes"].figure,
    "diagnostics_residuals": diagnostics["residual_axes"][0].figure,
    "diagnostics_estimates": diagnostics["estimate_axes"][0].figure,
}
for name, figure in figures.items():
    figure.savefig(IMAGE_DIRECTORY / f"{name}.png", dpi=90)
