"""Run the benchmarks and print Markdown tables. docs/performance.md describes the method."""

import argparse
import platform
from importlib import import_module

from harness import get_package_version  # also limits the threads of the libraries imported later

BENCHMARKS = (
    "operations",
    "input_formats",
    "sweep",
    "worst_cases",
    "distances",
    "networks",
    "structure_search",
    "first_call",
    "scaling",
    "latency",
    "memory",
    "integrations",
    "mixtures",
    "small_tables",
    "missing_values",
    "statistical_methods",
    "classification",
    "categorical",
    "prediction",
    "paper",
)
PACKAGES = ("numpy", "pandas", "numba", "pgmpy", "pyagrum", "deeprob-kit", "pymc", "dask")


def main():
    parser = argparse.ArgumentParser("python benchmarks", description=__doc__)
    parser.add_argument(
        "benchmarks", nargs="*", help=f"any of {', '.join(BENCHMARKS)} (default: all)"
    )
    parser.add_argument(
        "--data",
        metavar="DIRECTORY",
        help="the directory of the density-estimation data sets, such as plants.train.csv.gz",
    )
    arguments = parser.parse_args()
    unknown_names = sorted(set(arguments.benchmarks) - set(BENCHMARKS))
    if unknown_names:
        parser.error(
            f"unknown benchmark: {', '.join(unknown_names)} (choose from {', '.join(BENCHMARKS)})"
        )
    versions = [f"{name} {get_package_version(name) or 'not installed'}" for name in PACKAGES]
    print(f"Python {platform.python_version()}, {', '.join(versions)}")
    for name in arguments.benchmarks or BENCHMARKS:
        import_module(name).run(arguments.data)


if __name__ == "__main__":
    main()
