"""`TreeIsingClassifier` against tuned logistic regression, naive Bayes and the class prior."""

from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.special import softmax
from sklearn.datasets import load_digits
from sklearn.dummy import DummyClassifier
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegressionCV
from sklearn.metrics import log_loss
from sklearn.model_selection import StratifiedGroupKFold
from sklearn.naive_bayes import BernoulliNB
from sklearn.pipeline import make_pipeline

from harness import format_duration, load_density_table, mask_values, measure_seconds, print_table
from pgm_treeising_adapters.sklearn import TreeIsingClassifier

LABEL_COLUMNS = {"jester": 17, "dna": 84, "plants": 30}
ROW_COUNTS = (30, 100, 300, 1000)


class MarginalizingNaiveBayes(BernoulliNB):
    """Naive Bayes that marginalizes over missing values when it predicts."""

    def predict_proba(self, X):
        log_positive = self.feature_log_prob_
        log_negative = np.log1p(-np.exp(log_positive))
        log_joint = (X == 1) @ log_positive.T + (X == 0) @ log_negative.T + self.class_log_prior_
        return softmax(log_joint, axis=1)


def create_tuned_regression():
    """Return a logistic regression whose penalty is tuned by cross-validation."""
    return LogisticRegressionCV(
        alphas=np.logspace(4, -2, 13),
        scoring="neg_log_loss",
        max_iter=1000,
    )


def create_classifiers():
    """Return the classifiers by name."""
    return {
        "`TreeIsingClassifier`": TreeIsingClassifier(random_state=0),
        "Tuned logistic regression": make_pipeline(SimpleImputer(), create_tuned_regression()),
        "Naive Bayes": MarginalizingNaiveBayes(),
        "Class prior": DummyClassifier(),
    }


def generate_labeled_datasets(data_directory):
    """Yield each data set's name, binary features and class labels."""
    digits = load_digits()
    yield "digits", (digits.data > 7).astype(float), digits.target
    if not data_directory:
        return
    path = Path(data_directory).parent / "tables" / "diabetes_data_upload.csv"
    if path.exists():
        rows = pd.read_csv(path).drop(columns="Age")
        labels = rows.pop("class").to_numpy()
        yield "diabetes", rows.isin(["Yes", "Male"]).to_numpy(float), labels


def measure_missing_values(data_directory, missing_rates=(0, 0.5)):
    """Cross-validate with identical rows in the same fold. Only test rows have missing values."""
    splitter = StratifiedGroupKFold(5, shuffle=True, random_state=0)
    for name, X, y in generate_labeled_datasets(data_directory):
        classes = np.unique(y)
        _, groups = np.unique(X, axis=0, return_inverse=True)
        masked_features = {
            rate: mask_values(pd.DataFrame(X), rate, np.random.default_rng(0)).to_numpy()
            for rate in missing_rates
        }
        scores = {rate: [] for rate in missing_rates}
        for model in create_classifiers().values():
            probabilities = {rate: np.empty((len(y), len(classes))) for rate in missing_rates}
            for train, test in splitter.split(X, y, groups):
                model.fit(X[train], y[train])
                for rate in missing_rates:
                    probabilities[rate][test] = model.predict_proba(masked_features[rate][test])
            for rate in missing_rates:
                accuracy = (classes[probabilities[rate].argmax(axis=1)] == y).mean()
                scores[rate].append(f"{log_loss(y, probabilities[rate]):.3f}, {accuracy:.1%}")
        for rate in missing_rates:
            yield name, f"{rate:.0%}", *scores[rate]


def generate_column_tasks(data_directory):
    """Yield each task's name, and its training and test splits as (features, labels)."""
    for name, column in LABEL_COLUMNS.items():
        tables = [load_density_table(data_directory, name, split) for split in ("train", "test")]
        splits = [(table.drop(columns=column).to_numpy(), table[column]) for table in tables]
        yield f"{name}, column {column}", *splits
    rng = np.random.default_rng(0)
    tables = [load_density_table(data_directory, "dna", split) for split in ("train", "test")]
    splits = [(table.to_numpy(), rng.integers(2, size=len(table))) for table in tables]
    yield "dna, random labels", *splits


def measure_learning_curves(data_directory):
    """Yield the test log-loss of each classifier, fitted to the first rows of the training file."""
    for name, (X, y), (X_test, y_test) in generate_column_tasks(data_directory):
        for row_count in ROW_COUNTS:
            losses = []
            for model in create_classifiers().values():
                model.fit(X[:row_count], y[:row_count])
                losses.append(f"{log_loss(y_test, model.predict_proba(X_test)):.3f}")
            yield name, f"{row_count:,}", *losses


def measure_fit_times(data_directory):
    X = load_density_table(data_directory, "jester", "train")
    y = X.pop(LABEL_COLUMNS["jester"])
    classifier = TreeIsingClassifier(random_state=0, n_jobs=1)
    for row_count in (300, 3000, len(X)):
        seconds = measure_seconds(partial(classifier.fit, X[:row_count], y[:row_count]))
        yield f"{row_count:,}", format_duration(seconds)


def run(data_directory):
    names = list(create_classifiers())
    print_table(
        "Log-loss and accuracy",
        ["Table", "Missing", *names],
        measure_missing_values(data_directory),
    )
    if data_directory:
        print_table(
            "Test log-loss", ["Label", "Rows", *names], measure_learning_curves(data_directory)
        )
        print_table(
            "Fit to jester, one thread", ["Rows", "Time"], measure_fit_times(data_directory)
        )
