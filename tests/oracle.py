"""Reference results by enumeration. A joint table is an array with one axis for each variable."""

from itertools import combinations, product

import numpy as np
from scipy.special import logsumexp, rel_entr


def compute_ising_energy(p, couplings, fields):
    """Return Σ θ_uv x_u x_v + Σ θ_u x_u for each assignment of p spins; index 0 is spin −1."""
    energy = np.zeros((2,) * p)
    for assignment in product((0, 1), repeat=p):
        spins = 2 * np.array(assignment) - 1
        coupling_term = sum(theta * spins[u] * spins[v] for (u, v), theta in couplings.items())
        field_term = sum(theta * spins[u] for u, theta in fields.items())
        energy[assignment] = coupling_term + field_term
    return energy


def normalize_energy(energy):
    """Return the joint table that is proportional to exp(energy)."""
    return np.exp(energy - logsumexp(energy))


def multiply_factors(network, states):
    """Return the product of a pgmpy network's factors; `states` is {variable: ordered states}."""
    factors = network.cpds if hasattr(network, "cpds") else network.factors
    weights = np.ones([len(labels) for labels in states.values()])
    for indices in np.ndindex(weights.shape):
        assignment = {name: labels[i] for (name, labels), i in zip(states.items(), indices)}
        for factor in factors:
            entry = [list(factor.state_names[v]).index(assignment[v]) for v in factor.variables]
            weights[indices] *= factor.values[tuple(entry)]
    return weights


def compute_network_joint(network, states):
    weights = multiply_factors(network, states)
    return weights / weights.sum()


def marginalize(joint, subset):
    """Return the marginal table on `subset`, with the axes in that order."""
    return np.einsum(joint, range(joint.ndim), list(subset))


def apply_evidence(joint, evidence):
    """Return `joint` with zeros where {variable: state} does not hold, without normalizing."""
    state_indices = np.indices(joint.shape)
    return joint * np.all([state_indices[v] == state for v, state in evidence.items()], axis=0)


def compute_tv(p, q, subset):
    return abs(marginalize(p, subset) - marginalize(q, subset)).sum() / 2


def compute_local_tv(p, q, k):
    return max(compute_tv(p, q, subset) for subset in combinations(range(p.ndim), min(k, p.ndim)))


def compute_kl(p, q):
    return rel_entr(p, q).sum()


def compute_hellinger(p, q):
    return np.sqrt(((np.sqrt(p) - np.sqrt(q)) ** 2).sum() / 2)


def compute_mutual_information(joint, u, v):
    pair_joint = marginalize(joint, [u, v])
    independent_joint = np.outer(pair_joint.sum(axis=1), pair_joint.sum(axis=0))
    return compute_kl(pair_joint, independent_joint)


def compute_empirical_joint(rows, shape=None):
    """Return the relative frequency of each row of state indices; binary unless `shape` is set."""
    joint = np.zeros(shape or (2,) * rows.shape[1])
    np.add.at(joint, tuple(np.asarray(rows, int).T), 1 / len(rows))
    return joint
