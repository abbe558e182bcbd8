"""Other models of binary data, and the log-loss that all models are scored by.

Each constructor fits the model to a 0/1 array. `posteriors` and `log_prob` correspond to the
methods of `TreeIsing`. Only `LinearPredictor` tunes a hyperparameter.
"""

from functools import partial

import numpy as np
from scipy.special import expit, softmax
from scipy.stats import betabinom


def compute_log_loss(model, rows, missing_rate, max_rows=2000):
    """Return the mean log-loss of the model's posteriors on randomly masked values."""
    rows = rows[:max_rows]
    is_missing = np.random.default_rng(0).random(rows.shape) < missing_rate
    posteriors = model.posteriors(np.where(is_missing, np.nan, rows))
    probabilities = posteriors[is_missing].clip(1e-6, 1 - 1e-6)
    return -np.log(np.where(rows[is_missing], probabilities, 1 - probabilities)).mean()


def estimate_shrunk_means(train):
    """Return each column's posterior mean under a common beta prior, fitted by empirical Bayes."""
    row_count = len(train)
    one_counts = train.sum(axis=0, dtype=float)
    prior_mean = (one_counts.mean() + 0.5) / (row_count + 1)
    strengths = np.geomspace(0.1, 300, 25)
    log_likelihoods = betabinom.logpmf(
        one_counts[:, None], row_count, strengths * prior_mean, strengths * (1 - prior_mean)
    )
    strength = strengths[log_likelihoods.sum(axis=0).argmax()]
    return (one_counts + strength * prior_mean) / (row_count + strength)


class IndependentBernoulli:
    name = "independent columns"
    package = "numpy"

    def __init__(self, train):
        observed_counts = np.isfinite(train).sum(axis=0)
        self.means = (np.nansum(train, axis=0) + 0.5) / (observed_counts + 1)

    def posteriors(self, rows):
        return np.where(np.isnan(rows), self.means, rows)

    def log_prob(self, rows):
        return np.log(np.where(rows == 1, self.means, 1 - self.means)).sum(axis=1)


class ShrunkGaussian:
    """The conditional mean of a Gaussian whose correlations are multiplied by 1 − `shrinkage`."""

    def __init__(self, train, shrinkage):
        self.means = estimate_shrunk_means(train)
        self.deviations = np.sqrt(self.means * (1 - self.means))
        z_scores = (train - self.means) / self.deviations
        second_moments = z_scores.T @ z_scores / len(train)
        self.correlations = (1 - shrinkage) * second_moments
        np.fill_diagonal(self.correlations, np.maximum(second_moments.diagonal(), 1))

    def predict_z_scores(self, z_scores):
        is_observed = ~np.isnan(z_scores)
        cross_correlations = self.correlations[:, is_observed]
        coefficients = np.linalg.solve(cross_correlations[is_observed], z_scores[is_observed])
        return cross_correlations @ coefficients

    def posteriors(self, rows):
        z_scores = (rows - self.means) / self.deviations
        predicted_z_scores = np.apply_along_axis(self.predict_z_scores, 1, z_scores)
        predictions = self.means + self.deviations * predicted_z_scores
        # A difference of softplus functions clips to (0, 1), more sharply for rare states.
        scale = 0.35 * np.minimum(self.means, 1 - self.means) + 0.01
        excess_over_zero = np.logaddexp(0, predictions / scale)
        excess_over_one = np.logaddexp(0, (predictions - 1) / scale)
        return scale * (excess_over_zero - excess_over_one)


class LinearPredictor(ShrunkGaussian):
    """A `ShrunkGaussian` whose shrinkage minimizes the cross-validated log-loss."""

    name = "linear predictor"
    package = "numpy"
    SHRINKAGES = (0.1, 0.3, 0.5, 0.7, 0.85)
    FOLD_COUNT = 4
    MAX_VALIDATION_ROWS = 60  # per fold, since each row costs a linear solve

    def __init__(self, train):
        shrinkage = min(self.SHRINKAGES, key=partial(self.compute_validation_loss, train))
        super().__init__(train, shrinkage)

    def compute_validation_loss(self, train, shrinkage):
        fold_indices = np.random.default_rng(0).permutation(len(train)) % self.FOLD_COUNT
        total_loss = 0
        for fold_index in range(self.FOLD_COUNT):
            is_held_out = fold_indices == fold_index
            model = ShrunkGaussian(train[~is_held_out], shrinkage)
            total_loss += compute_log_loss(model, train[is_held_out], 0.5, self.MAX_VALIDATION_ROWS)
        return total_loss


class LatentClassModel:
    name = "StepMix"
    package = "stepmix"

    def __init__(self, train, class_count=32):
        from stepmix import StepMix

        self.estimator = StepMix(
            n_components=class_count,
            measurement="binary",
            max_iter=200,
            abs_tol=1e-3,
            random_state=0,
            progress_bar=0,
        ).fit(train)

    def posteriors(self, rows):
        parameters = self.estimator.get_parameters()
        class_means = np.clip(parameters["measurement"]["pis"], 1e-6, 1 - 1e-6)
        one_hot_rows = np.hstack([rows == 0, rows == 1])
        log_likelihoods = one_hot_rows @ np.log(np.hstack([1 - class_means, class_means])).T
        responsibilities = softmax(np.log(parameters["weights"]) + log_likelihoods, axis=1)
        return responsibilities @ class_means

    def log_prob(self, rows):
        """Return the mean over the rows, which is all that the benchmarks use."""
        return self.estimator.score(rows)


class SumProductNetwork:
    name = "LearnSPN"
    package = "deeprob-kit"

    def __init__(self, train):
        from deeprob.spn import learning, structure

        variable_count = train.shape[1]
        distributions = [structure.Bernoulli] * variable_count
        domains = [[0, 1]] * variable_count
        self.root = learning.learn_estimator(
            train.astype(np.float32),
            distributions,
            domains,
            learn_leaf="binary-clt",
            learn_leaf_kwargs={"to_pc": False, "alpha": 0.5},
            split_rows="kmeans",
            split_cols="gvs",
            min_rows_slice=1024,
            random_state=0,
            verbose=False,
        )

    def log_prob(self, rows):
        from deeprob.spn.algorithms import log_likelihood

        return log_likelihood(self.root, rows.astype(np.float32))


class NeuralNetwork:
    """A perceptron with two hidden layers, trained to predict a masked 20% to 100% of each row."""

    name = "neural network"
    package = "torch"
    HIDDEN_SIZE = 256
    EPOCH_COUNT = 40
    BATCH_SIZE = 128

    def __init__(self, train):
        import torch
        from torch import nn

        torch.set_num_threads(1)
        torch.manual_seed(0)
        row_count, variable_count = train.shape
        rows = torch.tensor(train, dtype=torch.float32)
        self.network = nn.Sequential(
            nn.Linear(2 * variable_count, self.HIDDEN_SIZE),
            nn.GELU(),
            nn.Linear(self.HIDDEN_SIZE, self.HIDDEN_SIZE),
            nn.GELU(),
            nn.Linear(self.HIDDEN_SIZE, variable_count),
        )
        optimizer = torch.optim.AdamW(self.network.parameters(), weight_decay=0.05)
        step_count = self.EPOCH_COUNT * (row_count // self.BATCH_SIZE + 1)
        scheduler = torch.optim.lr_scheduler.OneCycleLR(
            optimizer, max_lr=3e-3, total_steps=step_count
        )
        for _ in range(self.EPOCH_COUNT):
            for indices in torch.randperm(row_count).split(self.BATCH_SIZE):
                batch = rows[indices]
                noise = torch.rand(batch.shape)
                is_masked = noise < torch.empty(len(batch), 1).uniform_(0.2, 1)
                logits = self.network(torch.hstack([batch * ~is_masked, (1 - batch) * ~is_masked]))
                loss = nn.functional.binary_cross_entropy_with_logits(
                    logits, batch, weight=is_masked.float()
                )
                optimizer.zero_grad()
                loss.backward()
                optimizer.step()
                scheduler.step()

    def posteriors(self, rows):
        import torch

        one_hot_rows = torch.tensor(np.hstack([rows == 1, rows == 0]), dtype=torch.float32)
        return expit(self.network(one_hot_rows).detach().numpy().astype(float))
