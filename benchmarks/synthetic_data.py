"""Synthetic networks and samples whose distributions are not trees."""

import numpy as np
import pandas as pd
from pgmpy.factors.discrete import TabularCPD
from pgmpy.models import DiscreteBayesianNetwork


def build_binary_network(positive_probabilities):
    """Return a Bayesian network from {(variable, *parents): P(1 | each state of the parents)}."""
    network = DiscreteBayesianNetwork()
    network.add_nodes_from(name for name, *_ in positive_probabilities)
    for (name, *parents), probabilities in positive_probabilities.items():
        network.add_edges_from((parent, name) for parent in parents)
        values = [1 - np.asarray(probabilities), probabilities]
        network.add_cpds(TabularCPD(name, 2, values, parents, [2] * len(parents)))
    return network


def build_loopy_network(variable_count, rng, parent_count=2, window_size=6):
    """Return a network whose variables have random parents among the `window_size` before them."""
    families = []
    for child in range(variable_count):
        parents = child - 1 - rng.permutation(min(child, window_size))[:parent_count]
        families.append(tuple(f"x{index}" for index in (child, *parents)))
    return build_binary_network(
        {family: rng.uniform(0.1, 0.9, 2 ** (len(family) - 1)) for family in families}
    )


def sample_ladder(row_count, rng, rung_count=10):
    """Sample a chain X with correlation 0.95, and Y = W · X for one latent sign W of mean 0.94."""
    flip_probabilities = np.r_[0.5, np.full(rung_count - 1, 0.025)]
    is_flipped = rng.random((row_count, rung_count)) < flip_probabilities
    chain = np.logical_xor.accumulate(is_flipped, axis=1)
    is_sign_negative = rng.random((row_count, 1)) < 0.03
    return pd.DataFrame(np.hstack([chain, chain ^ is_sign_negative]))


def sample_survey(row_count, item_count, rng):
    """Sample a logistic item response model with two latent traits."""
    traits = rng.normal(size=(row_count, 2))
    loadings = rng.uniform(0, 2.5, (2, item_count))
    log_odds = traits @ loadings + rng.normal(size=item_count)
    return pd.DataFrame(rng.logistic(size=(row_count, item_count)) < log_odds)
