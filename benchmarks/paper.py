"""Seeded experiments on the paper's claims and on the error bounds. Plots docs/paper.md's figures.

Each `measure_*` function takes a random generator and yields the rows of one table.
"""

import math
from collections.abc import Callable, Sequence
from functools import partial
from itertools import pairwise, product
from pathlib import Path
from typing import NamedTuple

import matplotlib.pyplot as plt
import numpy as np

import pgm_treeising as pt
from harness import (
    TREE_SHAPES,
    build_random_model,
    format_duration,
    format_number,
    measure_seconds,
    print_table,
)

FIGURE_DIRECTORY = Path(__file__).parents[1] / "docs" / "pictures"
BLUE = "#0072B2"
RED = "#D55E00"
GREEN = "#009E73"
GRAY = "0.3"


class RatePanel(NamedTuple):
    """One parameter to vary, and the predicted dependence of the error on it."""

    label: str
    parameter: str  #: a keyword of `estimate_mean_error`
    values: Sequence[int]
    rate_label: str
    rate: Callable[[int], float]


def build_chain(variable_count, correlation):
    edges = pairwise(range(variable_count))
    return pt.TreeIsing.from_correlations(dict.fromkeys(edges, correlation))


def generate_fits(true_model, row_count, repeats, rng):
    """Yield models without fields, each fitted on the true tree to a new sample."""
    for _ in range(repeats):
        yield pt.moment_match(true_model.sample(row_count, seed=rng), true_model, fields=False)


def estimate_mean_error(rng, variable_count=30, row_count=10_000, k=2, repeats=40):
    """Return the mean L^(k) error over random trees without fields."""
    errors = []
    for _ in range(repeats):
        true_model = build_random_model("random", variable_count, rng, field_scale=0)
        (fitted_model,) = generate_fits(true_model, row_count, 1, rng)
        errors.append(pt.local_tv(true_model, fitted_model, k).value)
    return np.mean(errors)


def measure_rates(rng):
    panels = [
        RatePanel("rows n", "row_count", [10**i for i in range(2, 7)], "1/√n", lambda n: n**-0.5),
        RatePanel(
            "variables p",
            "variable_count",
            [4, 16, 64, 256, 1024],
            "√(ln p)",
            lambda p: math.log(p) ** 0.5,
        ),
        RatePanel("subset size k", "k", range(2, 9), "√k", math.sqrt),
    ]
    _, axes = plt.subplots(1, 3, figsize=(10.5, 3.1), layout="constrained")
    for ax, panel in zip(axes, panels):
        # The exact search for large k needs few variables.
        options = {"variable_count": 16} if panel.parameter == "k" else {}
        errors = np.array(
            [estimate_mean_error(rng, **options, **{panel.parameter: x}) for x in panel.values]
        )
        rates = np.array([panel.rate(x) for x in panel.values])
        predicted_errors = rates * errors[-1] / rates[-1]
        ax.plot(panel.values, errors, "o-", color=BLUE, label="measured")
        ax.plot(panel.values, predicted_errors, "--", color=GRAY, label=f"∝ {panel.rate_label}")
        ax.set(xlabel=panel.label, xscale="linear" if panel.parameter == "k" else "log")
        if panel.parameter == "row_count":
            ax.set(yscale="log")
        else:
            ax.set_ylim(0, 1.2 * errors.max())
        ax.legend(frameon=False)
        yield (
            panel.label,
            ", ".join(f"{x:,}" for x in panel.values),
            panel.rate_label,
            ", ".join(map(format_number, errors / predicted_errors)),
        )
    axes[0].set_ylabel("mean L^(k) error")
    save_figure("rates")


def measure_error_by_strength(rng, variable_count=30, row_count=10_000, repeats=200):
    correlations = [0.1, 0.5, 0.9, 0.99, 0.999]
    median_distances = []
    median_coupling_errors = []
    for correlation in correlations:
        true_model = build_chain(variable_count, correlation)
        true_coupling = math.atanh(correlation)
        distances = []
        coupling_errors = []
        for fitted_model in generate_fits(true_model, row_count, repeats, rng):
            distances.append(pt.local_tv(true_model, fitted_model).value)
            couplings = fitted_model.couplings.values()
            coupling_errors.append(max(abs(coupling - true_coupling) for coupling in couplings))
        median_distance = np.median(distances)
        median_coupling_error = np.median(coupling_errors)
        median_distances.append(median_distance)
        median_coupling_errors.append(median_coupling_error)
        yield correlation, format_number(median_distance), format_number(median_coupling_error)
    ax = create_axes("edge correlation", "median error")
    tick_labels = list(map(str, correlations))
    ax.semilogy(tick_labels, median_coupling_errors, "s-", color=RED, label="worst coupling")
    ax.semilogy(tick_labels, median_distances, "o-", color=BLUE, label="L^(2)")
    save_figure("strength", ax)


def measure_path_errors(rng, variable_count=201, row_count=10_000, correlation=0.99, repeats=300):
    """Compare the error in a path's end-to-end correlation with the sum of its edges' errors."""
    true_model = build_chain(variable_count, correlation)
    true_correlations = true_model.correlations().to_numpy()
    endpoint_errors = []
    summed_errors = []
    for fitted_model in generate_fits(true_model, row_count, repeats, rng):
        errors = abs(fitted_model.correlations().to_numpy() - true_correlations)
        endpoint_errors.append(errors[0, 1:])
        summed_errors.append(errors.diagonal(1).cumsum())
    mean_endpoint_errors = np.mean(endpoint_errors, axis=0)
    mean_summed_errors = np.mean(summed_errors, axis=0)
    lengths = np.arange(1, variable_count)
    ax = create_axes("edges on the path", "mean error in the ends' correlation")
    ax.loglog(lengths, mean_summed_errors, ":", color=RED, label="if the edges' errors added up")
    ax.axhline(row_count**-0.5, linestyle="--", color=GRAY, label="1/√n")
    ax.loglog(lengths, mean_endpoint_errors, color=BLUE, label="measured")
    save_figure("path", ax)
    for length in (1, 10, 50, 200):
        yield (
            length,
            format_number(mean_endpoint_errors[length - 1]),
            format_number(mean_summed_errors[length - 1]),
        )


def measure_error_between_bounds(rng, variable_count=32, delta=0.05, repeats=10):
    """Fit a Fano family at the sample size that Fano's inequality requires for an error of eta."""
    points = []
    for eta in (0.1, 0.03, 0.01, 0.003):
        family = pt.fano.single_edge_chains(variable_count, eta)
        row_count = int(pt.fano.lower_bound(family, delta=delta).samples)
        errors = [
            pt.local_tv(true_model, fitted_model).value
            for true_model in family
            for fitted_model in generate_fits(true_model, row_count, repeats, rng)
        ]
        sharp_bound = pt.error_bound(variable_count, row_count, fields=False, method="sharp")
        paper_bound = pt.error_bound(variable_count, row_count, fields=False, method="paper")
        values = (eta, np.quantile(errors, 1 - delta), sharp_bound, paper_bound)
        points.append((row_count, *values))
        yield f"{row_count:,}", *map(format_number, values)
    row_counts, lower_bounds, error_quantiles, sharp_bounds, paper_bounds = np.transpose(points)
    ax = create_axes("rows n", "L^(2) error, at 95% confidence")
    ax.loglog(row_counts, paper_bounds, ":", color=GRAY, label="the paper's bound")
    ax.loglog(row_counts, sharp_bounds, "--", color=RED, label="the sharp bound")
    ax.loglog(row_counts, error_quantiles, "o-", color=BLUE, label="measured")
    ax.loglog(row_counts, lower_bounds, "-.", color=GREEN, label="Fano's lower bound")
    save_figure("sandwich", ax)


def measure_coverage(rng, variable_count=30, repeats=50):
    for shape, has_fields in product(TREE_SHAPES, (False, True)):
        field_scale = 0.3 if has_fields else 0.0
        is_within_bound = []
        is_within_certificate = []
        bound_to_error_ratios = []
        paper_to_sharp_ratios = []
        for row_count, k in product((300, 10_000), (2, 3)):
            bound = pt.error_bound(variable_count, row_count, k, fields=has_fields)
            paper_bound = pt.error_bound(variable_count, row_count, k, fields=False, method="paper")
            for _ in range(repeats):
                true_model = build_random_model(
                    shape, variable_count, rng, field_scale=field_scale, max_coupling=1.5
                )
                rows = true_model.sample(row_count, seed=rng)
                fitted_model = pt.moment_match(rows, true_model, fields=has_fields)
                error = pt.local_tv(true_model, fitted_model, k).value
                certificate = pt.certify(fitted_model, rows, k)
                is_within_bound.append(error <= bound)
                is_within_certificate.append(certificate.lower <= error <= certificate.upper)
                bound_to_error_ratios.append(bound / error)
                paper_to_sharp_ratios.append(paper_bound / bound)
        yield (
            shape,
            "yes" if has_fields else "no",
            f"{np.mean(is_within_bound):.1%}",
            f"{np.mean(is_within_certificate):.1%}",
            format_number(np.median(bound_to_error_ratios)),
            "" if has_fields else format_number(np.median(paper_to_sharp_ratios)),
        )


def measure_smoothed_coverage(rng, variable_count=100, repeats=200):
    """Use rare and strongly coupled variables, so that some edge table usually has a zero count."""
    for shape, row_count in product(TREE_SHAPES, (30, 1000)):
        errors = []
        smoothing_shifts = []
        for _ in range(repeats):
            true_model = build_random_model(
                shape, variable_count, rng, field_scale=1.0, max_coupling=4.0
            )
            rows = true_model.sample(row_count, seed=rng)
            smoothed_model = pt.moment_match(rows, true_model, smoothing="auto")
            unsmoothed_model = pt.moment_match(rows, true_model, smoothing=0)
            errors.append(pt.local_tv(true_model, smoothed_model).value)
            smoothing_shifts.append(pt.local_tv(unsmoothed_model, smoothed_model).value)
        bound = pt.error_bound(variable_count, row_count)
        smoothing_term = row_count**-0.5 + 2 / row_count
        yield (
            shape,
            f"{row_count:,}",
            f"{np.less_equal(errors, bound + smoothing_term).mean():.1%}",
            f"{np.less_equal(errors, bound).mean():.1%}",
            format_number(max(smoothing_shifts) / smoothing_term),
        )


def measure_rejection_rates(rng, variable_count=12, repeats=1000):
    tree = build_random_model("random", variable_count, rng)
    uniform_model = pt.TreeIsing({}, variables=range(variable_count))
    coupled_model = pt.TreeIsing({(0, 1): 0.2}, variables=range(variable_count))
    uniformity_test = partial(pt.uniformity_test, simulations=199)
    identity_test = partial(pt.identity_test, model=tree, simulations=199)
    for name, true_model, test in [
        ("`uniformity_test`, true", uniform_model, uniformity_test),
        ("`identity_test`, true", tree, identity_test),
        ("`uniformity_test`, one coupling of 0.2", coupled_model, uniformity_test),
    ]:
        rejection_rates = []
        for row_count in (10, 500):
            samples = (true_model.sample(row_count, seed=rng) for _ in range(repeats))
            pvalues = [test(rows, seed=rng).pvalue for rows in samples]
            rejection_rates.append(f"{np.less_equal(pvalues, 0.05).mean():.1%}")
        yield name, *rejection_rates


def create_axes(xlabel, ylabel):
    _, ax = plt.subplots(figsize=(5.2, 3.5), layout="constrained")
    ax.set(xlabel=xlabel, ylabel=ylabel)
    return ax


def save_figure(name, legend_axes=None):
    if legend_axes:
        legend_axes.legend(frameon=False)
    plt.savefig(FIGURE_DIRECTORY / f"{name}.png", dpi=110)
    plt.close()


# The title, header and function of each table. Reordering them changes their seeds.
EXPERIMENTS = [
    ("Rates", ["Varied", "Values", "Law", "Mean error / law, relative to the last"], measure_rates),
    ("Strength", ["Correlation", "L^(2)", "Worst coupling's error"], measure_error_by_strength),
    ("Along a path", ["Edges", "Error", "Sum of the edges' errors"], measure_path_errors),
    (
        "Between the bounds",
        ["Rows", "Fano", "Measured", "Sharp", "Paper"],
        measure_error_between_bounds,
    ),
    (
        "Coverage",
        ["Tree", "Fields", "Sharp covers", "`certify` covers", "Sharp / error", "Paper / sharp"],
        measure_coverage,
    ),
    ("Rejections at level 5%", ["Test and null", "10 rows", "500 rows"], measure_rejection_rates),
    (
        "Coverage with the default smoothing",
        ["Tree", "Rows", "Guarantee covers", "`error_bound` covers", "Largest shift / term"],
        measure_smoothed_coverage,
    ),
]


def run(_data_directory):
    *experiment_rngs, timing_rng = np.random.default_rng(0).spawn(len(EXPERIMENTS) + 1)
    for (title, header, experiment), rng in zip(EXPERIMENTS, experiment_rngs):
        print_table(title, header, experiment(rng))
    model = build_random_model("random", 100, timing_rng)
    rows = model.sample(10_000, seed=0)
    seconds = measure_seconds(partial(pt.identity_test, rows, model, seed=0))
    print("\n`identity_test`, 10,000 × 100:", format_duration(seconds))
