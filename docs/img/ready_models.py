"""Draw the figures of meta-analysis.md and mixtures.md, by running the pages' own examples."""

import re
from pathlib import Path

import matplotlib.pyplot as plt

DIRECTORY = Path(__file__).parent

for page, image in [("meta-analysis", "meta_analysis_forest"), ("mixtures", "mixtures_density")]:
    text, namespace = (DIRECTORY.parent / f"{page}.md").read_text(encoding="utf-8"), {}
    for example in re.findall(r"```python\n(.*?)```", text, re.S):
        exec(example, namespace)
    plt.figure(plt.get_fignums()[0]).savefig(DIRECTORY / f"{image}.png", dpi=90)
    plt.close("all")
