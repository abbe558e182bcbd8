"""L^(k) between each classic Bayesian network and a perturbed copy, against pyAgrum.

Also the time of `compare_marginals` and `compare_conditionals` relative to that of `local_tv`.
"""

import gzip
import math
from functools import partial
from pathlib import Path

import numpy as np
from pgmpy.factors.discrete import TabularCPD
from pgmpy.models import DiscreteBayesianNetwork
from pgmpy.readwrite import BIFReader

from harness import (
    SINGLE_THREAD,
    build_random_model,
    format_duration,
    format_ratio,
    get_package_version,
    measure_seconds,
    print_table,
    time_best_call,
    time_call,
)
from pgm_treeising import TreeMixture, chow_liu, compare_conditionals, compare_marginals, local_tv
from pgm_treeising.distributions.dispatch import read_model
from pgm_treeising.parallel import ParallelExecutor

ROW_COUNT = 10_000
NETWORK_NAMES = ("alarm", "hepar2", "win95pts", "andes")


def load_network_pair(path):
    """Return a network, and a renormalized copy with each CPD entry scaled by 0.8 to 1.2."""
    network = BIFReader(string=gzip.decompress(path.read_bytes()).decode()).get_model()
    rng = np.random.default_rng(0)
    perturbed_network = network.copy()
    for cpd in perturbed_network.cpds:
        cpd.values *= rng.uniform(0.8, 1.2, cpd.values.shape)
    for cpd in network.cpds + perturbed_network.cpds:
        cpd.values /= cpd.values.sum(axis=0)
    return network, perturbed_network


def convert_to_pyagrum(network):
    import pyagrum

    converted = pyagrum.BayesNet()
    for cpd in network.cpds:
        converted.add(cpd.variable, int(cpd.cardinality[0]))
    for parent, child in network.edges:
        converted.addArc(parent, child)
    for cpd in network.cpds:
        table = converted.cpt(cpd.variable)
        axes = [cpd.variables.index(name) for name in table.names[::-1]]
        table.fillWith(cpd.values.transpose(axes).ravel().tolist())
    return converted


def compute_max_distance_with_pyagrum(networks, fixed_variables):
    """Return the largest total variation on a pair that includes one of `fixed_variables`.

    If `fixed_variables` is empty, return the largest total variation on a single variable.
    """
    import pyagrum

    pyagrum.setNumberOfThreads(1)
    names = sorted(networks[0].names())
    engine_a, engine_b = map(pyagrum.LazyPropagation, networks)

    def compute_joints(engine, evidence):
        engine.setEvidence(evidence)
        evidence_probability = engine.evidenceProbability() if evidence else 1.0
        return [evidence_probability * engine.posterior(name).toarray() for name in names]

    def compute_l1_distances(evidence):
        joint_pairs = zip(compute_joints(engine_a, evidence), compute_joints(engine_b, evidence))
        return [abs(joint_a - joint_b).sum() for joint_a, joint_b in joint_pairs]

    if not fixed_variables:
        return max(compute_l1_distances({})) / 2
    max_distance = 0.0
    for variable in fixed_variables:
        states = range(networks[0][variable].domainSize())
        l1_distances = np.sum([compute_l1_distances({variable: state}) for state in states], axis=0)
        max_distance = max(max_distance, l1_distances.max() / 2)
    return max_distance


def measure_network(path):
    """Return the times for k = 1, 2, 3 and of `chow_liu`. † marks an extrapolated baseline."""
    networks = load_network_pair(path)
    names = list(networks[0])
    has_pyagrum = get_package_version("pyagrum") is not None
    pyagrum_networks = list(map(convert_to_pyagrum, networks)) if has_pyagrum else []
    entries = []
    for k in (1, 2):
        seconds, distance = time_best_call(partial(local_tv, *networks, k, **SINGLE_THREAD))
        entry = format_duration(seconds)
        if has_pyagrum:
            # For pairs, time about 8 fixed variables and a member of the maximizing pair.
            fixed = [distance.variables[0], *names[3 :: len(names) // 8]] if k == 2 else []
            baseline_seconds, baseline_distance = time_best_call(
                partial(compute_max_distance_with_pyagrum, pyagrum_networks, fixed)
            )
            np.testing.assert_allclose(baseline_distance, distance.value, rtol=1e-9)
            if fixed:
                entry += f", {format_ratio(baseline_seconds * len(names) / len(fixed), seconds)} †"
            else:
                entry += f", {format_ratio(baseline_seconds, seconds)}"
        entries.append(entry)
    seconds, _ = time_call(partial(local_tv, *networks, 3, **SINGLE_THREAD))
    entries.append(format_duration(seconds))
    is_binary = all(cpd.cardinality[0] == 2 for cpd in networks[0].cpds)
    fit_tree = partial(chow_liu, networks[0], **SINGLE_THREAD)
    entries.append(format_duration(measure_seconds(fit_tree)) if is_binary else "")
    return entries


def build_random_network(network, rng):
    """Return a network on the same variables, in which each has a random CPD and one parent."""
    state_names = {cpd.variable: cpd.state_names[cpd.variable] for cpd in network.cpds}
    names = rng.permutation(list(network)).tolist()
    edges = [(names[rng.integers(index)], names[index]) for index in range(1, len(names))]
    random_network = DiscreteBayesianNetwork(edges)
    for name in names:
        family = [name, *random_network.get_parents(name)]
        cardinality, *parent_cardinalities = (len(state_names[member]) for member in family)
        values = rng.dirichlet(np.ones(cardinality), math.prod(parent_cardinalities)).T
        family_states = {member: state_names[member] for member in family}
        random_network.add_cpds(
            TabularCPD(name, cardinality, values, family[1:], parent_cardinalities, family_states)
        )
    return random_network


def generate_comparisons(data_directory):
    """Yield a description, p and q."""
    rng = np.random.default_rng(0)
    for name in NETWORK_NAMES if data_directory else ():
        path = Path(data_directory).parent / "models" / f"{name}.bif.gz"
        network, perturbed_network = load_network_pair(path)
        yield f"{name}, perturbed copy", network, perturbed_network
        yield f"{name}, random tree", network, build_random_network(network, rng)
        rows = read_model(network).sample(ROW_COUNT, rng, ParallelExecutor())
        yield f"{name}, {ROW_COUNT:,} rows", network, rows
    for variable_count in (100, 1000):
        tree, *components = (build_random_model("random", variable_count, rng) for _ in range(5))
        description = f"tree of {variable_count:,} variables"
        yield f"{description}, another tree", tree, components[0]
        yield f"{description}, mixture of 4", tree, TreeMixture(components, [1] * len(components))
        yield f"{description}, {ROW_COUNT:,} rows", tree, tree.sample(ROW_COUNT, seed=0)


def measure_comparison(p, q):
    """Return the time of `local_tv`, and the other two functions' times as multiples of it."""
    baseline_seconds = measure_seconds(partial(local_tv, p, q, **SINGLE_THREAD))
    calls = (partial(compare_marginals, p, q, **SINGLE_THREAD), partial(compare_conditionals, p, q))
    ratios = [f"{measure_seconds(call) / baseline_seconds:.2f}" for call in calls]
    return format_duration(baseline_seconds), *ratios


def run(data_directory):
    print_table(
        "Time relative to `local_tv`, at k = 2",
        ["p, q", "`local_tv`", "`compare_marginals`", "`compare_conditionals`"],
        (
            (description, *measure_comparison(p, q))
            for description, p, q in generate_comparisons(data_directory)
        ),
    )
    if data_directory:
        model_directory = Path(data_directory).parent / "models"
        print_table(
            "Time, and speedup over pyAgrum",
            ["Network", "k = 1", "k = 2", "k = 3", "`chow_liu`"],
            (
                (name, *measure_network(model_directory / f"{name}.bif.gz"))
                for name in NETWORK_NAMES
            ),
        )
