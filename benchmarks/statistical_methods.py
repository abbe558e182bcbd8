"""The two-sample test, confidence intervals, `edge_support`, and query times."""

from functools import partial
from itertools import combinations

import numpy as np
import pandas as pd
from pgmpy.factors.discrete import TabularCPD
from pgmpy.models import DiscreteBayesianNetwork

from harness import (
    SINGLE_THREAD,
    TREE_SHAPES,
    build_random_model,
    format_duration,
    format_ratio,
    load_density_table,
    mask_values,
    measure_seconds,
    print_table,
)
from pgm_treeising import (
    TreeIsing,
    certify,
    edge_support,
    local_tv,
    posterior_interval,
    two_sample_test,
)


def measure_size_and_power(repeats=500, row_count=2000):
    """Yield the rejection rates of `two_sample_test` for chains that differ in one coupling."""
    rng = np.random.default_rng(0)
    couplings = {(j, j + 1): 0.5 for j in range(19)}
    for missing_rate in (0, 0.3):
        rejection_rates = []
        for changed_coupling in (0.5, 0.6, 0.7):
            models = (TreeIsing(couplings), TreeIsing(couplings | {(9, 10): changed_coupling}))
            rejection_count = 0
            for _ in range(repeats):
                tables = [
                    mask_values(model.sample(row_count, seed=rng), missing_rate, rng)
                    for model in models
                ]
                rejection_count += two_sample_test(*tables).pvalue < 0.05
            rejection_rates.append(f"{rejection_count / repeats:.1%}")
        yield f"{missing_rate:.0%}", *rejection_rates


def build_transitions(state_count, variable_count, copy_probability, changed_probability):
    """Return the transition matrices of a chain whose variables copy their parent or are uniform.

    The middle variable copies with `changed_probability`.
    """
    probabilities = np.full((variable_count - 1, 1, 1), copy_probability)
    probabilities[variable_count // 2] = changed_probability
    return probabilities * np.eye(state_count) + (1 - probabilities) / state_count


def build_chain_network(transitions):
    state_count = transitions.shape[1]
    network = DiscreteBayesianNetwork((j, j + 1) for j in range(len(transitions)))
    network.add_cpds(TabularCPD(0, state_count, np.full((state_count, 1), 1 / state_count)))
    for j, transition in enumerate(transitions):
        network.add_cpds(TabularCPD(j + 1, state_count, transition.T, [j], [state_count]))
    return network


def sample_chain(transitions, row_count, missing_rate, rng):
    columns = [rng.integers(transitions.shape[1], size=row_count)]
    for transition in transitions:
        cdfs = transition.cumsum(axis=1)[columns[-1], :-1]
        columns.append((rng.random((row_count, 1)) >= cdfs).sum(axis=1))
    rows = pd.DataFrame(np.transpose(columns))
    return rows.mask(rng.random(rows.shape) < missing_rate)


def measure_multistate_validity(repeats=500, row_count=2000, variable_count=10):
    """Yield the size and power of the two-sample test, and the coverage of two intervals."""
    rng = np.random.default_rng(0)
    copy_probability = 0.4
    for state_count, missing_rate in [(3, 0), (3, 0.3), (8, 0)]:
        source = build_transitions(state_count, variable_count, copy_probability, copy_probability)
        changed = build_transitions(state_count, variable_count, copy_probability, 0.6)
        model = build_chain_network(changed)
        true_distance = local_tv(model, build_chain_network(source)).value
        true_posterior = source[0, 0, 0]
        outcomes = []
        for _ in range(repeats):
            rows, equal_rows, changed_rows = (
                sample_chain(transitions, row_count, missing_rate, rng)
                for transitions in (source, source, changed)
            )
            certificate = certify(model, rows, gaps="unrelated", **SINGLE_THREAD)
            interval = posterior_interval(rows, 1, {0: 0}, target_state=0)
            outcomes.append(
                [
                    two_sample_test(rows, equal_rows).pvalue < 0.05,
                    two_sample_test(rows, changed_rows).pvalue < 0.05,
                    certificate.lower <= true_distance <= certificate.upper,
                    interval.lower <= true_posterior <= interval.upper,
                ]
            )
        rates = [f"{rate:.1%}" for rate in np.mean(outcomes, axis=0)]
        yield str(state_count), f"{missing_rate:.0%}", *rates


def measure_interval_coverage(repeats=100, row_count=300, variable_count=15):
    """Yield the proportion of tables in which every interval of `edge_support` is correct."""
    rng = np.random.default_rng(0)
    models = {
        "independent": TreeIsing({}, variables=range(variable_count)),
        "tree": build_random_model("random", variable_count, rng),
    }
    for name, model in models.items():
        couplings = np.zeros((variable_count, variable_count))
        for u, v in combinations(range(variable_count), 2):
            log_odds_ratio = np.log(model.query([u, v]).values).ravel() @ [1, -1, -1, 1]
            couplings[u, v] = log_odds_ratio / 4
        coverages = []
        for missing_rate, is_weighted in [(0, False), (0.3, False), (0, True)]:
            covered_count = 0
            for _ in range(repeats):
                rows = mask_values(model.sample(row_count, seed=rng), missing_rate, rng)
                weights = rng.lognormal(size=row_count) if is_weighted else None
                result = edge_support(
                    rows, weights=weights, resamples=20, seed=rng, **SINGLE_THREAD
                )
                expected = pd.Series(couplings[result["u"], result["v"]])
                is_covered = expected.between(result["coupling_low"], result["coupling_high"])
                covered_count += is_covered.all()
            coverages.append(f"{covered_count / repeats:.0%}")
        yield name, *coverages


def measure_times(data_directory):
    rng = np.random.default_rng(0)
    for shape in TREE_SHAPES:
        model = build_random_model(shape, 1000, rng)
        incomplete_rows = mask_values(model.sample(20_000, seed=0), 0.5, rng)
        compute_posteriors = partial(model.posteriors, incomplete_rows, **SINGLE_THREAD)
        seconds = measure_seconds(partial(compute_posteriors, leave_out=True))
        slowdown = format_ratio(seconds, measure_seconds(compute_posteriors))
        yield (
            f"`leave_out=True`, 20,000 × 1,000, {shape}",
            f"{format_duration(seconds)}, {slowdown} `posteriors`",
        )
    for variable_count in (1000, 100_000):
        model = build_random_model("random", variable_count, rng)
        seconds = measure_seconds(partial(model.information_gain, 0))
        yield f"`information_gain`, {variable_count:,} variables", format_duration(seconds)
    if data_directory:
        rows = load_density_table(data_directory, "plants", "train")
        seconds = measure_seconds(partial(edge_support, rows, **SINGLE_THREAD))
        yield "`edge_support`, plants", format_duration(seconds)


def run(data_directory):
    print_table(
        "Rejected at 5%",
        ["Missing", "Equal", "0.5 against 0.6", "0.5 against 0.7"],
        measure_size_and_power(),
    )
    print_table(
        "Multi-state chains, 2,000 × 10, at 5%",
        ["States", "Missing", "Size", "Power", "`certify` covers", "`posterior_interval` covers"],
        measure_multistate_validity(),
    )
    print_table(
        "Simultaneous coverage of `edge_support`, 300 × 15",
        ["Source", "Complete", "30% missing", "Log-normal weights"],
        measure_interval_coverage(),
    )
    print_table("Times", ["Operation", "Time"], measure_times(data_directory))
