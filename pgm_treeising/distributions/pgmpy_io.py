"""Conversion from and to pgmpy objects.

This is the only module that imports pgmpy. The import is slow, so each function does it lazily.
"""

import warnings
from collections import Counter
from collections.abc import Hashable, Sequence
from functools import cache, lru_cache
from importlib import import_module
from types import ModuleType
from typing import TYPE_CHECKING, Any

import numpy as np

from ..core import Factor
from ..core.tree import compute_log
from ..formatting import format_count, format_list
from ..labels import Labels
from ..labels.edges import collect_variables, deduplicate_edges, index_edges
from ..labels.states import (
    States,
    find_state_indices,
    infer_constant_states,
    order_canonical_pair,
    to_python_scalar,
)
from .network import NetworkDistribution

if TYPE_CHECKING:
    from pgmpy.factors.discrete import DiscreteFactor
    from pgmpy.models import DiscreteBayesianNetwork, DiscreteMarkovNetwork

# Largest |column sum - 1| that pgmpy's is_valid_cpd accepts: atol=0.01 plus NumPy's default rtol.
CPD_SUM_TOLERANCE = 0.01 + 1e-5


def is_network(value: object) -> bool:
    """Return whether ``value`` is a discrete pgmpy network or joint factor.

    pgmpy is imported only if ``value`` is one of its objects, in which case it is already loaded.
    """
    if not any(base.__module__.startswith("pgmpy.") for base in type(value).__mro__):
        return False
    from pgmpy.factors.discrete import DiscreteFactor
    from pgmpy.models import DiscreteBayesianNetwork, DiscreteMarkovNetwork

    return isinstance(value, (DiscreteBayesianNetwork, DiscreteMarkovNetwork, DiscreteFactor))


def read_network(network: Any) -> NetworkDistribution:
    """Return the distribution of a pgmpy network or joint factor.

    The validation covers errors that pgmpy's ``check_model`` does not detect.
    """
    if not is_network(network):
        raise TypeError(
            "expected a pgmpy DiscreteBayesianNetwork or DiscreteMarkovNetwork, not "
            f"{type(network).__name__}."
        )
    is_directed = hasattr(network, "cpds")
    if is_directed:
        _validate_cpd_scopes(network)
        pgmpy_factors = network.cpds
    else:
        pgmpy_factors = getattr(network, "factors", [network])

    nodes = getattr(network, "nodes", None) or getattr(network, "variables", ())
    variables = collect_variables([], nodes)
    if not variables:
        raise ValueError("the network has no variables.")
    labels = Labels(variables, _read_states(variables, pgmpy_factors))
    factors = [
        _read_factor(factor, labels, is_cpd=is_directed)
        for factor in pgmpy_factors
        if factor.variables
    ]
    named_edges = list(network.edges()) if hasattr(network, "edges") else []
    edges = index_edges(named_edges, labels)
    if not is_directed:
        edges = deduplicate_edges(np.concatenate([edges, _build_scope_edges(factors)]))
    return NetworkDistribution(labels, factors, edges, is_directed)


def build_bayesian_network(
    labels: Labels, factors: Sequence[Factor], order: Sequence[int]
) -> DiscreteBayesianNetwork:
    """Return the network in which ``factors[j]``, with the scope (*parents, j), is the CPD of j.

    ``order`` is topological. In any other order, pgmpy's cycle check could take quadratic time.
    """
    from pgmpy.factors.discrete import TabularCPD
    from pgmpy.models import DiscreteBayesianNetwork

    network = DiscreteBayesianNetwork()
    network.add_nodes_from(labels.variables)
    network.add_edges_from(
        [
            labels.get_names([parent, child])
            for child in order
            for parent in factors[child].scope[:-1]
        ]
    )
    for (*parents, child), log_values in factors:
        *parent_cardinalities, cardinality = log_values.shape
        name, *parent_names = labels.get_names([child, *parents])
        cpd = TabularCPD(
            variable=name,
            variable_card=cardinality,
            values=np.exp(log_values).reshape(-1, cardinality).T,
            evidence=parent_names,
            evidence_card=parent_cardinalities,
            state_names=_build_state_names(labels, [child, *parents]),
        )
        network.cpds.append(cpd)  # add_cpds would take quadratic time
    return network


def build_markov_network(labels: Labels, factors: Sequence[Factor]) -> DiscreteMarkovNetwork:
    """Return the network with ``factors``, and an edge between any two variables of a factor."""
    from pgmpy.models import DiscreteMarkovNetwork

    network = DiscreteMarkovNetwork()
    network.add_nodes_from(labels.variables)
    for scope, log_values in factors:
        names = labels.get_names(scope)
        network.add_edges_from((u, v) for index, v in enumerate(names) for u in names[:index])
        network.factors.append(build_discrete_factor(labels, scope, np.exp(log_values)))
    return network


def build_discrete_factor(
    labels: Labels, scope: Sequence[int], values: np.ndarray
) -> DiscreteFactor:
    """Return a pgmpy factor with ``values``, and the names and states that ``scope`` indexes."""
    from pgmpy.factors.discrete import DiscreteFactor

    return DiscreteFactor(
        variables=labels.get_names(scope),
        cardinality=values.shape,
        values=values,
        state_names=_build_state_names(labels, scope),
    )


def compute_joint_with_pgmpy(factors: Sequence[Factor], query_count: int) -> np.ndarray:
    """Return the joint table of the first ``query_count`` variables, by variable elimination.

    The product of ``factors`` must sum to 1, so that pgmpy's result is finite and normalized.
    """
    cardinalities = {
        v: cardinality
        for scope, log_values in factors
        for v, cardinality in zip(scope, log_values.shape)
    }
    indices = range(len(cardinalities))
    names = [
        str(index) for index in indices
    ]  # strings are the only names that all of pgmpy accepts
    labels = Labels(names, (tuple(range(cardinalities[index])) for index in indices))
    engine = import_pgmpy_inference().VariableElimination(build_markov_network(labels, factors))
    joint = engine.query(names[:query_count], show_progress=False)
    return np.asarray(joint.values)


@cache
def import_pgmpy_inference() -> ModuleType:
    """Return ``pgmpy.inference``, suppressing its warning about pgmpy's own deprecated imports."""
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", message=".*pgmpy.*deprecated", category=FutureWarning)
        return import_module("pgmpy.inference")


def _build_state_names(labels: Labels, scope: Sequence[int]) -> dict[Hashable, list[Any]]:
    return {labels.variables[index]: list(labels.states[index]) for index in scope}


def _build_scope_edges(factors: Sequence[Factor]) -> np.ndarray:
    """Return edges that connect each factor's variables in a ring, of shape (edges, 2).

    A factor over more than two variables thus adds a cycle, even if the graph has none.
    """
    edges = [
        (scope[index - 1], scope[index])
        for scope, _ in factors
        if len(scope) > 1
        for index in range(len(scope))
    ]
    return np.array(edges, int).reshape(-1, 2)


def _validate_cpd_scopes(network: DiscreteBayesianNetwork) -> None:
    """Raise ``ValueError`` unless each node has exactly one CPD, conditioned on its parents."""
    cpds = {}
    for cpd in network.cpds:
        if cpd.variable in cpds:
            raise ValueError(f"variable {cpd.variable!r} has more than one CPD.")
        cpds[cpd.variable] = cpd
    for name in network.nodes:
        if name not in cpds:
            raise ValueError(f"variable {name!r} has no CPD. Fit the network, or add one.")
        _, *cpd_parents = cpds[name].variables
        graph_parents = list(network.predecessors(name))
        if set(cpd_parents) != set(graph_parents):
            raise ValueError(
                f"the CPD of {name!r} is conditioned on {cpd_parents!r}, but its parents are "
                f"{graph_parents!r}."
            )


def _read_states(variables: Sequence[Hashable], factors: Sequence[DiscreteFactor]) -> list[States]:
    """Return each variable's states.

    A canonical pair such as ("no", "yes") has its canonical order. Other states have the order of
    the variable's CPD, or else of its first factor. A constant gets a second state if one can be
    inferred.
    """
    state_names = {
        name: names
        for factor in reversed(factors)
        for name, names in factor.state_names.items()
        if name in factor.variables
    }
    for factor in factors:
        if hasattr(factor, "variable"):  # a CPD
            state_names[factor.variable] = _get_state_names(factor, factor.variable)
    names_without_factor = [name for name in variables if name not in state_names]
    if names_without_factor:
        raise ValueError(
            f"variable {format_list(names_without_factor)} is in no factor, so its states are "
            "unknown."
        )
    variable_states = [
        _order_states(*map(to_python_scalar, state_names[name])) for name in variables
    ]
    pair_counts = Counter(states for states in variable_states if len(states) == 2)
    for index, states in enumerate(variable_states):
        if len(states) == 1:
            variable_states[index] = infer_constant_states(states[0], pair_counts) or states
    return variable_states


@lru_cache(typed=True)  # most variables have the same states
def _order_states(*states: Any) -> States:
    return order_canonical_pair(states) or states


def _get_state_names(factor: DiscreteFactor, name: Hashable) -> list[Any]:
    """Return the states that ``factor`` declares for a variable, checked against its shape."""
    cardinality = factor.values.shape[factor.variables.index(name)]
    state_names = factor.state_names.get(name, ())
    if len(state_names) != cardinality:
        raise ValueError(
            f"the factor over {format_list(factor.variables)} has "
            f"{format_count(cardinality, 'value')} for {name!r}, but the state names "
            f"{list(state_names)!r}."
        )
    return state_names


def _read_factor(factor: DiscreteFactor, labels: Labels, is_cpd: bool) -> Factor:
    """Return a validated pgmpy factor in log space, with its states in the order of ``labels``."""
    scope = tuple(map(labels.get_index, factor.variables))
    values = np.asarray(factor.values, dtype=float)
    is_valid = (values >= 0) & (values < np.inf)
    if not is_valid.all():
        raise ValueError(
            f"the factor over {format_list(factor.variables)} must have finite, non-negative "
            f"values, but contains {values[~is_valid][0]}."
        )
    if is_cpd:
        values = _normalize_cpd(values, factor.variable)
    for axis, (name, index) in enumerate(zip(factor.variables, scope)):
        factor_states = tuple(_get_state_names(factor, name))
        if factor_states != labels.states[index]:
            values = _reorder_axis(values, axis, name, factor_states, labels.states[index])
    return Factor(scope, compute_log(values))


def _normalize_cpd(values: np.ndarray, name: Hashable) -> np.ndarray:
    """Return ``values`` rescaled to sum to 1 along axis 0, which must hold up to rounding."""
    column_sums = values.sum(axis=0)
    deviations = abs(column_sums - 1)
    if deviations.max() > CPD_SUM_TOLERANCE:
        invalid_sum = column_sums.flat[deviations.argmax()]
        raise ValueError(
            f"the CPD of {name!r} sums to {invalid_sum:.6g}; expected 1 within "
            f"{CPD_SUM_TOLERANCE:.2f}."
        )
    return values / column_sums


def _reorder_axis(
    values: np.ndarray, axis: int, name: Hashable, source_states: States, target_states: States
) -> np.ndarray:
    """Return ``values`` with the states on ``axis`` in the order of ``target_states``.

    The inferred second state of a constant gets the value 0.
    """
    target_indices = find_state_indices(source_states, target_states)
    has_unknown_state = None in target_indices
    has_duplicate_state = len(set(target_indices)) < len(target_indices)
    has_omitted_state = 1 < len(source_states) < len(target_states)
    if has_unknown_state or has_duplicate_state or has_omitted_state:
        raise ValueError(
            f"variable {name!r} has the states {list(target_states)!r} in one factor and "
            f"{list(source_states)!r} in another."
        )
    reordered = np.zeros((*values.shape[:axis], len(target_states), *values.shape[axis + 1 :]))
    reordered.swapaxes(0, axis)[np.array(target_indices)] = values.swapaxes(0, axis)
    return reordered
