"""The command line that every study shares."""

import argparse
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any


@dataclass(frozen=True)
class Options:
    """How long a study runs, where it writes, and its random seed."""

    quick: bool
    out: Path
    seed: int
    extra: dict[str, Any] = field(default_factory=dict)


def parse_options(
    study: str, description: str, argv: Sequence[str] | None = None, **extra: dict[str, Any]
) -> Options:
    """Read the options, and create the output directory so that a bad one fails before sampling.

    Each keyword adds an option of that name, with these arguments of ``add_argument``.
    """
    parser = argparse.ArgumentParser(
        prog=f"python -m case_studies.{study}", description=description
    )
    parser.add_argument("--quick", action="store_true", help="run a shorter version")
    parser.add_argument(
        "--out",
        type=Path,
        default=Path("results", study),
        metavar="DIR",
        help="directory for the results (default: %(default)s)",
    )
    parser.add_argument("--seed", type=int, default=0, help="random seed (default: %(default)s)")
    for name, settings in extra.items():
        parser.add_argument(f"--{name}", **settings)
    values = vars(parser.parse_args(argv))
    options = Options(values.pop("quick"), values.pop("out"), values.pop("seed"), values)
    if options.seed < 0:
        parser.error("--seed must not be negative")
    try:
        options.out.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        parser.error(f"cannot use {options.out} as the output directory: {error.strerror}")
    return options
