"""Inference for a single set of evidence, with variables and states given by name.

A joint query conditions the model, prunes it to the relevant variables, and runs pgmpy's variable
elimination on the remainder.
"""

import math
from collections.abc import Hashable, Iterable, Iterator, Mapping
from typing import Any, Protocol, Self

import numpy as np
import pandas as pd

from ..core import Factor
from ..core.distance.divergence import compute_mutual_information
from ..core.tree import ZeroProbabilityError, compute_log
from ..distributions import TractableDistribution
from ..distributions.pgmpy_io import build_discrete_factor, compute_joint_with_pgmpy
from ..formatting import format_list
from ..labels import Labels
from ..labels.states import is_missing
from ..limits import MAX_TABLE_SIZE, validate_table_size

Evidence = Mapping[Any, Any]


class Queryable(Protocol):
    """The members of `TractableDistribution` that queries need. Variables may have any states."""

    labels: Labels

    def condition(self, log_likelihood: np.ndarray) -> Self: ...

    def compute_marginals(self) -> Any: ...

    def build_query_factors(self, query_indices: np.ndarray) -> list[Factor]: ...

    def find_mode(self, query_indices: np.ndarray, observed_indices: np.ndarray) -> np.ndarray: ...


def condition[Model: Queryable](
    model: Model, evidence: Evidence | None, virtual_evidence: Any = None
) -> Model:
    """Return the posterior of ``model``. `Model.condition` describes the arguments."""
    labels = model.labels
    observed_states = read_evidence(labels, evidence)
    likelihoods = _read_virtual_evidence(labels, virtual_evidence)
    if not observed_states and not likelihoods:
        return model
    log_likelihood = np.zeros((len(labels), max(labels.cardinalities)))
    for index, likelihood in likelihoods:
        log_likelihood[index, : len(likelihood)] += compute_log(likelihood / likelihood.max())
    for index, state in observed_states.items():
        log_likelihood[index, :state] = -np.inf
        log_likelihood[index, state + 1 :] = -np.inf
    try:
        return model.condition(log_likelihood)
    except ZeroProbabilityError as error:
        named_evidence = _build_named_assignment(labels, observed_states.items())
        for index, likelihood in likelihoods:
            named_evidence[labels.variables[index]] = tuple(likelihood.tolist())
        raise ValueError(
            f"the evidence {format_list(named_evidence.items())} is impossible: under this model "
            f"it excludes every state of {labels.variables[error.variable]!r}."
        ) from None


def query(
    model: Queryable,
    variables: Iterable[Hashable],
    evidence: Evidence | None,
    virtual_evidence: Any,
    joint: bool,
) -> Any:
    """Return the posterior of ``variables`` as one pgmpy factor, or as a dict of marginals."""
    labels = model.labels
    query_indices = _read_query_indices(labels, variables, evidence)
    posterior = condition(model, evidence, virtual_evidence)
    if joint:
        advice = "Query fewer variables, or pass joint=False, which has no size limit."
        entry_count = math.prod(labels.cardinalities[index] for index in query_indices)
        validate_table_size(entry_count, MAX_TABLE_SIZE, advice)
        factors = posterior.build_query_factors(query_indices)
        joint_table = compute_joint_with_pgmpy(factors, len(query_indices))
        return build_discrete_factor(labels, query_indices.tolist(), joint_table)
    marginals = posterior.compute_marginals()
    return {
        labels.variables[index]: build_discrete_factor(labels, [index], marginals[index])
        for index in query_indices.tolist()
    }


def find_map_assignment(
    model: Queryable,
    variables: Iterable[Hashable] | None,
    evidence: Evidence | None,
    virtual_evidence: Any,
) -> dict[Hashable, Any]:
    """Return the most probable joint state of ``variables``, by default all unobserved ones."""
    labels = model.labels
    observed_indices = np.array(list(read_evidence(labels, evidence)), np.int64)
    if variables is None:
        query_indices = np.setdiff1d(np.arange(len(labels)), observed_indices)
    else:
        query_indices = _read_query_indices(labels, variables, evidence)
    posterior = condition(model, evidence, virtual_evidence)
    mode = posterior.find_mode(query_indices, observed_indices)
    return _build_named_assignment(labels, zip(query_indices.tolist(), mode.tolist()))


def compute_information_gain(
    model: TractableDistribution, target: Hashable, evidence: Evidence | None
) -> pd.Series:
    """Return I(target; v | evidence) for each other unobserved variable v, in decreasing order."""
    labels = model.labels
    (target_index,) = _read_query_indices(labels, [target], evidence)
    posterior = condition(model, evidence)
    joints = np.zeros((len(labels), 2, 2))  # [v, state of the target, state of v]
    for state, probability in enumerate(posterior.compute_marginals()[target_index]):
        if probability > 0:
            target_evidence = _build_named_assignment(labels, [(target_index, state)])
            conditional = condition(posterior, target_evidence)
            joints[:, state] = probability * conditional.compute_marginals()
    gains = compute_mutual_information(compute_log(joints))
    excluded_indices = [target_index, *read_evidence(labels, evidence)]
    candidate_indices = np.setdiff1d(np.arange(len(labels)), excluded_indices)
    ranked_indices = candidate_indices[np.argsort(-gains[candidate_indices], kind="stable")]
    return pd.Series(gains[ranked_indices], labels.axis[ranked_indices], name="information_gain")


def _build_named_assignment(
    labels: Labels, assignment: Iterable[tuple[int, int]]
) -> dict[Hashable, Any]:
    """Return ``{variable: state}`` for pairs of (variable index, state index)."""
    return {labels.variables[index]: labels.states[index][state] for index, state in assignment}


def _read_query_indices(
    labels: Labels, variables: Iterable[Hashable], evidence: Evidence | None
) -> np.ndarray:
    """Return the indices of ``variables``, none of which may be observed in ``evidence``."""
    query_indices = labels.get_nonempty_indices(variables)
    observed_states = read_evidence(labels, evidence)
    overlap = [index for index in query_indices.tolist() if index in observed_states]
    if overlap:
        names = format_list(labels.get_names(overlap))
        raise ValueError(f"{names} is both a query variable and observed in evidence.")
    return query_indices


def read_evidence(labels: Labels, evidence: Evidence | None) -> dict[int, int]:
    """Return ``{variable index: state index}`` for the non-missing values of ``evidence``."""
    if evidence is None:
        return {}
    if not hasattr(evidence, "items") or isinstance(evidence, pd.DataFrame):
        raise TypeError(
            f"evidence must be {{variable: state}} or a Series, not {type(evidence).__name__}."
        )
    values = {labels.get_index(name): value for name, value in evidence.items()}
    return {
        index: labels.get_state_index(index, value)
        for index, value in values.items()
        if not is_missing(value)
    }


def _read_virtual_evidence(labels: Labels, virtual_evidence: Any) -> list[tuple[int, np.ndarray]]:
    """Return pairs of (variable index, likelihoods of its states). A variable may repeat."""
    if virtual_evidence is None:
        return []
    items: Iterable[tuple[Hashable, Any]]
    if isinstance(virtual_evidence, Mapping):
        items = virtual_evidence.items()
    else:
        items = _iter_factor_likelihoods(virtual_evidence)
    likelihoods = []
    for name, values in items:
        index = labels.get_index(name)
        if hasattr(values, "items"):  # {state: likelihood}
            state_values = {
                labels.get_state_index(index, state): value for state, value in values.items()
            }
            values = [state_values[state] for state in sorted(state_values)]
        likelihoods.append((index, _validate_likelihood(name, values, labels.cardinalities[index])))
    return likelihoods


def _validate_likelihood(name: Hashable, values: Any, state_count: int) -> np.ndarray:
    """Return the virtual evidence on the variable ``name`` as an array."""
    likelihood = np.asarray(values, dtype=float)
    if likelihood.shape != (state_count,):
        requirement = f"have one likelihood for each of the {state_count} states"
    elif not (np.isfinite(likelihood) & (likelihood >= 0)).all():
        requirement = "be finite and non-negative"
    elif not likelihood.any():
        requirement = "have a positive likelihood"
    else:
        return likelihood
    raise ValueError(f"the virtual evidence on {name!r} must {requirement}, but is {values!r}.")


def _iter_factor_likelihoods(factors: Any) -> Iterator[tuple[Hashable, dict[Any, float]]]:
    """Yield (variable, {state: likelihood}) for one pgmpy factor or for each of several."""
    if not isinstance(factors, Iterable):
        factors = [factors]
    for factor in factors:
        if len(getattr(factor, "variables", ())) != 1:
            raise ValueError(
                "virtual_evidence must be {variable: pair of likelihoods}, or a list of pgmpy "
                f"factors over one variable each, but contains {factor!r}."
            )
        (name,) = factor.variables
        yield name, dict(zip(factor.state_names[name], factor.values.tolist()))
