"""Compute two Bayes factors that improper priors leave undefined, and vary the priors' scale."""

from collections.abc import Sequence
from itertools import product

import numpy as np
import pandas as pd

from case_studies.bayes_factor import figures, tables
from case_studies.bayes_factor.comparisons import COMPARISONS
from case_studies.options import Options, parse_options

FULL_SETTINGS = {"chains": 8, "draws": 2000}
QUICK_SETTINGS = {"chains": 4, "draws": 300}
# Comparison, scale and kernel. The last repeats the case that the default kernel finds hard.
FULL_CASES = (*product(COMPARISONS, [0.1, 1.0, 100.0], ["IMH"]), (COMPARISONS[0], 100.0, "MH"))
QUICK_CASES = tuple(product(COMPARISONS, [1.0], ["IMH"]))
# Four to a decade.
EXACT_SCALES = 10 ** (np.arange(-12, 17) / 4)


def sample_factors(options: Options) -> pd.DataFrame:
    """Run SMC on both hypotheses of each case."""
    size, cases = (QUICK_SETTINGS, QUICK_CASES) if options.quick else (FULL_SETTINGS, FULL_CASES)
    rng = np.random.default_rng(options.seed)
    rows = []
    for number, (comparison, scale, kernel) in enumerate(cases, start=1):
        print(f"[{number}/{len(cases)}] {comparison.label}, scale {scale:g}, {kernel}", flush=True)
        rows.append(
            tables.sample_comparison(comparison, scale, kernel, rng=rng.spawn(1)[0], **size)
        )
    return pd.DataFrame(rows).set_index(["comparison", "scale", "kernel"])


def main(argv: Sequence[str] | None = None) -> None:
    options = parse_options("bayes_factor", __doc__, argv)
    output_directory = options.out
    sampled = sample_factors(options)
    sensitivity = tables.build_sensitivity_table(EXACT_SCALES)

    print("\nLog Bayes factors (mcse: Monte Carlo error; z = (sampled - exact) / mcse)\n")
    factors = sampled[["sampled", "mcse", "exact", "z"]]
    print(factors.to_string(float_format="{:.3f}".format, formatters={"z": "{:.1f}".format}))
    print("\nBayes factors against the scale of the priors (exact)\n")
    print(sensitivity.iloc[::4].to_string(float_format="{:.3g}".format))

    sampled.to_csv(output_directory / "table.csv")
    sensitivity.to_csv(output_directory / "sensitivity.csv")
    figures.plot_sensitivity(sensitivity, sampled).savefig(
        output_directory / "sensitivity.png", dpi=120
    )
    print(f"\nTables and the figure are in {output_directory}")


if __name__ == "__main__":
    main()
