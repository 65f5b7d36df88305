"""Measure the coverage of 95% intervals on simulated data, beside the oracle and four rivals.

Each finished task is stored under the output directory and is not run again.
"""

from contextlib import ExitStack
from itertools import product
from pathlib import Path

import pandas as pd
from joblib import parallel_config

from case_studies.calibration import replicates, tables
from case_studies.calibration.designs import DESIGNS
from case_studies.calibration.fitters import METHODS
from case_studies.options import parse_options


def main(argv: list[str] | None = None) -> None:
    options = parse_options(
        "calibration",
        __doc__,
        argv,
        designs={"nargs": "+", "choices": list(DESIGNS), "default": list(DESIGNS)},
        methods={"nargs": "+", "choices": METHODS, "default": METHODS},
        jobs={"type": int, "default": 1, "help": "worker processes"},
        dask={"metavar": "ADDRESS", "help": "a Dask scheduler whose workers have one thread each"},
    )
    extra = options.extra
    store = options.out / f"seed-{options.seed}{'-quick' if options.quick else ''}"
    store.mkdir(exist_ok=True)

    def get_path(design: str, method: str) -> Path:
        return store / f"{design}-{method}.csv"

    tasks = [
        replicates.Task(design, method, 5 if options.quick else DESIGNS[design].replicate_count)
        for method, design in product(extra["methods"], extra["designs"])
    ]
    pending = [task for task in tasks if not get_path(task.design, task.method).exists()]
    with ExitStack() as stack:
        if extra["dask"]:
            from distributed import Client

            stack.enter_context(Client(extra["dask"]))
            stack.enter_context(parallel_config("dask", n_jobs=-1))
        else:
            stack.enter_context(parallel_config("loky", n_jobs=extra["jobs"]))
        for rows in replicates.run_tasks(pending, options.seed):
            rows.to_csv(get_path(rows["design"].iloc[0], rows["method"].iloc[0]), index=False)

    paths = [get_path(task.design, task.method) for task in tasks]
    table = tables.summarise_cells(pd.concat(map(pd.read_csv, paths)))
    table.to_csv(options.out / "cells.csv", float_format="%.4g")
    if set(extra["methods"]) == set(METHODS):
        table = tables.compare_methods(table)
        table.to_csv(options.out / "goals.csv", float_format="%.4g")
    print(table.round(2).to_string())


if __name__ == "__main__":
    main()
