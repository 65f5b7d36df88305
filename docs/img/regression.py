"""Draw the README's picture from the README's example: ``python docs/img/regression.py``."""

import re
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np

HERE = Path(__file__).parent
example = {}
exec(re.search(r"```python\n(.*?)```", (HERE / "../../README.md").read_text(), re.S)[1], example)
x, y = example["x"], example["y"]
lines = example["idata"].posterior["beta"].values.reshape(-1, 2) @ np.stack([np.ones_like(x), x])

figure, ax = plt.subplots(figsize=(6.4, 3), layout="constrained")
ax.scatter(x, y, s=12, color="0.35")
ax.fill_between(x, *np.quantile(lines, [0.025, 0.975], axis=0), alpha=0.3, linewidth=0)
ax.plot(x, lines.mean(axis=0), label="Holder, with 95% interval")
ax.plot(x, np.polyval(np.polyfit(x, y, 1), x), "--", color="C1", label="Normal (least squares)")
ax.set(xlabel="x", ylabel="y")
ax.legend(frameon=False)
figure.savefig(HERE / "regression.png", dpi=110)
