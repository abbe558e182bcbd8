"""Models, tables and hypothesis strategies that many test modules share.

Throughout, `p` is the number of variables.
"""

import subprocess
import sys
import textwrap
from itertools import pairwise, product
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
import pytest
from hypothesis import strategies as st
from pgmpy.factors.discrete import DiscreteFactor, TabularCPD
from pgmpy.models import DiscreteBayesianNetwork, DiscreteMarkovNetwork

import oracle
from pgm_treeising import TreeIsing, TreeMixture

ROOT = Path(__file__).parents[1]


def run_python(script, **options):
    """Run `script` in a new process and return its stdout. Require success and an empty stderr."""
    command = [sys.executable, "-c", textwrap.dedent(script)]
    process = subprocess.run(command, capture_output=True, text=True, timeout=300, **options)
    assert (process.returncode, process.stderr) == (0, ""), process.stdout + process.stderr
    return process.stdout


def get_data_path(name):
    """Return the path of a public data file outside the repository. Skip the test if absent."""
    path = ROOT.parent / "shared" / "data" / name
    if not path.exists():
        pytest.skip(f"the data file {name} is not available")
    return path


def load_density_table(name, split):
    """Return one split of a density estimation benchmark."""
    return pd.read_csv(get_data_path(f"density/{name}.{split}.csv.gz"), header=None)


def build_bayesian_network(cpds, states=None):
    """Build a network from {(variable, *parents): table}. The default states are 0, 1, …."""
    network = DiscreteBayesianNetwork()
    cardinalities = {family[0]: len(table) for family, table in cpds.items()}
    network.add_nodes_from(cardinalities)
    for (name, *parents), table in cpds.items():
        network.add_edges_from((parent, name) for parent in parents)
        cpd = TabularCPD(
            name,
            cardinalities[name],
            table,
            evidence=parents,
            evidence_card=[cardinalities[parent] for parent in parents],
            state_names={v: list(states or range(cardinalities[v])) for v in (name, *parents)},
        )
        network.add_cpds(cpd)
    return network


def build_markov_network(factors, states=None):
    """Build a network from (scope, table) pairs. The default states are 0, 1, …."""
    network = DiscreteMarkovNetwork()
    for scope, table in factors:
        network.add_nodes_from(scope)
        network.add_edges_from((u, v) for i, u in enumerate(scope) for v in scope[:i])
        state_names = {v: list(states) for v in scope} if states else {}
        network.factors.append(DiscreteFactor(list(scope), np.shape(table), table, state_names))
    return network


def build_abc_network(states=None):
    """Build the binary Bayesian network A → B → C."""
    cpds = {
        ("A",): [[0.7], [0.3]],
        ("B", "A"): [[0.8, 0.1], [0.2, 0.9]],
        ("C", "B"): [[0.9, 0.4], [0.1, 0.6]],
    }
    return build_bayesian_network(cpds, states)


def build_abc_model(states=None):
    """Build the `TreeIsing` that equals `build_abc_network`."""
    return TreeIsing.from_pgmpy(build_abc_network(states))


def build_grid_network(side, rng, states=2):
    """Build a `side` × `side` Markov grid with random factors; `states` is the cardinality."""
    grid_rows = np.arange(side * side).reshape(side, side).tolist()
    grid_columns = list(zip(*grid_rows))
    edges = [edge for path in grid_rows + grid_columns for edge in pairwise(path)]
    return build_markov_network([(edge, rng.uniform(0.3, 3, (states, states))) for edge in edges])


def build_ladder_joint():
    """Build the non-tree joint of a chain X of 10 spins and Y = W · X, for one latent spin W."""
    chain = TreeIsing.from_correlations({(j, j + 1): 0.95 for j in range(9)})
    copy_joint = np.diag(compute_joint(chain).ravel())
    joint = 0.97 * copy_joint + 0.03 * np.fliplr(copy_joint)
    return joint.reshape((2,) * 20)


def draw_rows(table, n, rng):
    """Draw `n` rows of state indices from a joint `table`, which need not be normalized."""
    flat_indices = rng.choice(table.size, n, p=table.ravel() / table.sum())
    return np.column_stack(np.unravel_index(flat_indices, table.shape))


def build_star_model(leaves, agreement=0.9):
    """Build a star whose `leaves` variables each equal "hub" with probability `agreement`."""
    correlations = {("hub", leaf): 2 * agreement - 1 for leaf in range(leaves)}
    return TreeIsing.from_correlations(correlations, states=(0, 1))


def build_random_model(p, rng, shape="random", strength=1.0, fields=0.4):
    """Build a "chain", "star" or "random" tree on a random permutation of 0 … p−1.

    The couplings and the fields are normal, with standard deviations `strength` and `fields`.
    """
    select_parent = {"chain": lambda j: j - 1, "star": lambda j: 0, "random": rng.integers}[shape]
    names = rng.permutation(p).tolist()
    couplings = {(names[select_parent(j)], names[j]): strength * rng.normal() for j in range(1, p)}
    field_values = fields * rng.normal(size=p)
    return TreeIsing(couplings, fields=dict(enumerate(field_values)), states=(0, 1))


def mask_values(frame, share, rng):
    """Return `frame` as floats, with each value replaced by NaN with probability `share`."""
    return frame.astype(float).mask(rng.random(frame.shape) < share)


def enumerate_rows(p, values=(0, 1, np.nan)):
    """Return every row of `p` entries from `values`."""
    return np.array(list(product(values, repeat=p)))


def compute_joint(model):
    """Return a model's joint table, as the product of the factors that it exports to pgmpy."""
    return oracle.compute_network_joint(model.to_markov_network(), model.states)


class Case(NamedTuple):
    """A model on the variables 0 … p−1 with states 0 and 1, and its joint table by enumeration."""

    model: TreeIsing
    joint: np.ndarray


class MixtureCase(NamedTuple):
    """A `Case` for a mixture."""

    model: TreeMixture
    joint: np.ndarray
    terms: np.ndarray  #: the joint table of the component (axis 0) and the variables


@st.composite
def generate_forests(draw, p):
    """Generate the (parent, child) edges of a forest, with a bias toward long chains."""
    names = draw(st.permutations(range(p)))
    parent_indices = [draw(st.integers(-1, j - 1) | st.just(j - 1)) for j in range(p)]  # -1: root
    return [(names[parent], names[j]) for j, parent in enumerate(parent_indices) if parent >= 0]


@st.composite
def generate_parameters(draw, p, edges=None, largest=3.0):
    """Generate (couplings, fields) in [−largest, largest], on `edges` or on a generated forest."""
    parameter_values = st.integers(-1000, 1000).map(lambda i: largest * i / 1000)
    if edges is None:
        edges = draw(generate_forests(p))
    couplings = {edge: draw(parameter_values) for edge in edges}
    fields = {j: draw(parameter_values) for j in range(p)}
    return couplings, fields


@st.composite
def generate_positive_cases(draw, p=None, edges=None, largest=3.0):
    """Generate a `Case` in which every assignment has positive probability."""
    p = p or draw(st.integers(1, 6))
    couplings, fields = draw(generate_parameters(p, edges, largest))
    model = TreeIsing(couplings, fields=fields, states=(0, 1))
    return Case(model, oracle.normalize_energy(oracle.compute_ising_energy(p, couplings, fields)))


@st.composite
def generate_cases_with_zeros(draw, p=None):
    """Generate a `Case` whose conditional probabilities may be 0 or 1."""
    p = p or draw(st.integers(1, 6))
    parents = {child: parent for parent, child in draw(generate_forests(p))}
    probabilities = st.sampled_from([0.3, 0.0, 1.0, 0.5, 0.9])
    cpds = {}
    for j in range(p):
        family = (j, parents[j]) if j in parents else (j,)
        parent_state_count = 2 if j in parents else 1
        positive_probabilities = np.array([draw(probabilities) for _ in range(parent_state_count)])
        cpds[family] = [1 - positive_probabilities, positive_probabilities]
    network = build_bayesian_network(cpds)
    joint = oracle.compute_network_joint(network, dict.fromkeys(range(p), (0, 1)))
    return Case(TreeIsing.from_pgmpy(network), joint)


def generate_cases(p=None):
    """Generate a `Case` with or without zero probabilities."""
    return generate_positive_cases(p) | generate_cases_with_zeros(p)


@st.composite
def generate_mixtures(draw, p=None):
    """Generate a `MixtureCase` whose components and mixture weights may have zeros."""
    p = p or draw(st.integers(1, 5))
    components = draw(st.lists(generate_cases(p), min_size=2, max_size=4))
    weight_values = st.sampled_from([1.0, 0.0, 0.2, 7.0])
    weights = np.array([1.0, *(draw(weight_values) for _ in components[1:])])
    proportions = weights / weights.sum()
    terms = np.array([proportion * case.joint for proportion, case in zip(proportions, components)])
    model = TreeMixture([case.model for case in components], weights)
    return MixtureCase(model, terms.sum(axis=0), terms)


def generate_case_tuples(count, kind=generate_cases, max_variable_count=6):
    """Generate `count` cases from the strategy `kind(p)`, for one p of at most `most`."""
    return st.integers(1, max_variable_count).flatmap(lambda p: st.tuples(*[kind(p)] * count))


@st.composite
def generate_pairs_on_one_tree(draw):
    """Generate two positive cases on the same forest, each with weak or strong parameters."""
    p = draw(st.integers(1, 7))
    edges = draw(generate_forests(p))
    scales = st.sampled_from([0.2, 2.0])
    return tuple(draw(generate_positive_cases(p, edges, draw(scales))) for _ in range(2))


@st.composite
def generate_networks(draw, sizes):
    """Generate a Bayesian or Markov network, possibly with cycles and zeros, and its joint table.

    `sizes` is the cardinality of each variable.
    """
    rng = np.random.default_rng(draw(st.integers(0, 10**6)))
    order = rng.permutation(len(sizes)).tolist()
    families = []
    for rank, child in enumerate(order):
        parents = [candidate for candidate in order[:rank] if rng.random() < 0.6]
        families.append((child, *parents))
    tables = [rng.random([sizes[v] for v in family]) for family in families]
    has_zeros = draw(st.booleans())
    if has_zeros:
        last_table = tables[-1]
        last_table[-1] *= rng.random(last_table.shape[1:]) < 0.5
    is_undirected = draw(st.booleans())
    if is_undirected:
        network = build_markov_network(zip(families, tables))
    else:
        matrices = [table.reshape(len(table), -1) for table in tables]
        cpds = {family: matrix / matrix.sum(axis=0) for family, matrix in zip(families, matrices)}
        network = build_bayesian_network(cpds)
    states = {v: range(size) for v, size in enumerate(sizes)}
    return network, oracle.compute_network_joint(network, states)


def generate_network_pairs(states=st.integers(2, 3)):  # noqa: B008
    """Generate two networks on the same variables, with cardinalities drawn from `states`."""
    cardinality_lists = st.lists(states, min_size=1, max_size=5)
    return cardinality_lists.flatmap(
        lambda sizes: st.tuples(generate_networks(sizes), generate_networks(sizes))
    )
