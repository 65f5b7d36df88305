"""Time the robust likelihood beside what a user would write or pick instead.

Run ``python -m benchmarks.speed [part ...]`` on an idle machine. Ratios above 1 are in our favour,
except where a line says "times the cost".
"""

import argparse

from benchmarks.speed import fits, gradients, scaling

PARTS = {
    "normal": gradients.normal,
    "families": gradients.families,
    "jax": gradients.jax,
    "compile": fits.compilation,
    "sample": fits.small_models,
    "schools": fits.eight_schools,
    "large": fits.large_model,
    "analysis": scaling.analysis,
    "others": scaling.small_functions,
    "import": scaling.importing,
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", metavar="part", help=", ".join(PARTS))
    for part in parser.parse_args().parts or PARTS:
        PARTS[part]()
