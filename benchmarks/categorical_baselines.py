"""Baselines for categorical tables. They take (row_count, variable_count) state indices."""

from itertools import combinations
from typing import NamedTuple

import numpy as np
from scipy.sparse.csgraph import breadth_first_order, minimum_spanning_tree
from sklearn.linear_model import LogisticRegression

MISSING_CODE = -1
SWEEP_COUNT = 10  # the default of scikit-learn's IterativeImputer
BURN_IN_SWEEPS = 2
PENALTIES = (3, 10, 30)  # the inverse of the prior variance of a coefficient
LATENT_CLASS_COUNTS = (2, 4, 8, 16, 32)
VALIDATION_FRACTION = 0.2


def encode_one_hot(codes, cardinalities):
    """Return a block of 0/1 columns for each variable."""
    return [np.eye(size)[column] for column, size in zip(codes.T, cardinalities)]


class MultiStateChowLiu:
    """The Chow-Liu tree, with one uniform pseudo-row in each pair's table."""

    def __init__(self, codes, cardinalities):
        def estimate_joint(u, v):
            shape = (cardinalities[u], cardinalities[v])
            entries = np.ravel_multi_index((codes[:, u], codes[:, v]), shape)
            counts = np.bincount(entries, minlength=np.prod(shape)).reshape(shape)
            return (counts + 1 / counts.size) / (len(codes) + 1)

        costs = np.zeros((len(cardinalities),) * 2)
        for u, v in combinations(range(len(cardinalities)), 2):
            joint = estimate_joint(u, v)
            product = np.outer(joint.sum(axis=1), joint.sum(axis=0))
            costs[u, v] = -1 - (joint * np.log(joint / product)).sum()  # 0 would mean no edge
        order, parents = breadth_first_order(minimum_spanning_tree(costs), 0, directed=False)
        self.root_log_marginal = np.log(estimate_joint(0, 1).sum(axis=1))
        self.log_tables = {}
        for child in order[1:]:
            joint = estimate_joint(parents[child], child)
            self.log_tables[parents[child], child] = np.log(joint / joint.sum(axis=1)[:, None])

    def score(self, codes):
        terms = [table[codes[:, u], codes[:, v]] for (u, v), table in self.log_tables.items()]
        return np.mean(self.root_log_marginal[codes[:, 0]] + sum(terms))


class CategoricalLatentClasses:
    """StepMix's latent class model, with one pseudo-row added to each class for scoring.

    Its maximum-likelihood estimates would give some test rows a probability near zero.
    """

    def __init__(self, codes, cardinalities, class_count):
        from stepmix import StepMix

        estimator = StepMix(
            n_components=class_count,
            measurement="categorical",
            max_iter=200,
            abs_tol=1e-3,
            random_state=0,
            progress_bar=0,
        )
        responsibilities = estimator.fit(codes).predict_proba(codes)
        class_sizes = responsibilities.sum(axis=0)
        uniform_row = 1 / np.repeat(cardinalities, cardinalities)
        counts = responsibilities.T @ np.hstack(encode_one_hot(codes, cardinalities))
        self.cardinalities = cardinalities
        self.log_weights = np.log(class_sizes / len(codes))
        self.log_tables = np.log((counts + uniform_row) / (class_sizes[:, None] + 1))

    def score(self, codes):
        indicators = np.hstack(encode_one_hot(codes, self.cardinalities))
        log_joint = indicators @ self.log_tables.T + self.log_weights
        return np.logaddexp.reduce(log_joint, axis=1).mean()


def select_class_count(codes, cardinalities):
    """Return the number of latent classes that scores best on the last training rows."""
    training, validation = np.split(codes, [round(len(codes) * (1 - VALIDATION_FRACTION))])
    return max(
        LATENT_CLASS_COUNTS,
        key=lambda count: CategoricalLatentClasses(training, cardinalities, count).score(
            validation
        ),
    )


class ChainResult(NamedTuple):
    """The result of one chain of chained equations."""

    codes: np.ndarray  #: the last draw
    probabilities: list[np.ndarray]  #: for each variable, (row_count, states) after the burn-in


def run_chained_equations(
    codes, cardinalities, penalty, rng, sweep_count=SWEEP_COUNT, bootstrap=False
):
    """Redraw each column in turn from a multinomial logistic regression on the one-hot others.

    With `bootstrap`, each regression is fitted to a resample, so that the draws reflect the
    uncertainty of its coefficients, as Rubin's rules require.
    """
    is_missing = codes == MISSING_CODE
    completed = codes.copy()
    for column, mask in zip(completed.T, is_missing.T):
        column[mask] = rng.choice(column[~mask], mask.sum())
    blocks = encode_one_hot(completed, cardinalities)
    totals = [np.zeros_like(block) for block in blocks]
    for sweep in range(sweep_count):
        for index, mask in enumerate(is_missing.T):
            features = np.hstack(blocks[:index] + blocks[index + 1 :])
            regression = LogisticRegression(alpha=penalty, max_iter=1000)
            training = np.flatnonzero(~mask)
            if bootstrap:
                training = rng.choice(training, len(training))
            regression.fit(features[training], codes[training, index])
            probabilities = regression.predict_proba(features[mask])
            draws = regression.classes_[rng.multinomial(1, probabilities).argmax(axis=1)]
            completed[mask, index] = draws
            blocks[index][mask] = np.eye(cardinalities[index])[draws]
            if sweep >= BURN_IN_SWEEPS:
                totals[index][np.ix_(mask, regression.classes_)] += probabilities
    return ChainResult(completed, [total / (sweep_count - BURN_IN_SWEEPS) for total in totals])


def score_probabilities(probabilities, true_codes, is_scored):
    """Return the log-loss of the cells in `is_scored`, and the accuracy of their modes."""
    losses = []
    is_correct = []
    for block, column, mask in zip(probabilities, true_codes.T, is_scored.T):
        losses += list(-np.log(block[mask, column[mask]]))
        is_correct += list(block[mask].argmax(axis=1) == column[mask])
    return np.mean(losses), np.mean(is_correct)


def select_penalty(codes, cardinalities, rng):
    """Return the penalty with the lowest log-loss on a masked fraction of the observed cells."""
    is_validation = (codes != MISSING_CODE) & (rng.random(codes.shape) < VALIDATION_FRACTION)
    training = np.where(is_validation, MISSING_CODE, codes)

    def compute_log_loss(penalty):
        result = run_chained_equations(training, cardinalities, penalty, rng, BURN_IN_SWEEPS + 2)
        log_loss, _ = score_probabilities(result.probabilities, codes, is_validation)
        return log_loss

    return min(PENALTIES, key=compute_log_loss)
