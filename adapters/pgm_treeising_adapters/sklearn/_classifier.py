"""Classification by Bayes' rule, with mixtures of trees as the likelihoods."""

from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.base import ClassifierMixin
from sklearn.metrics import accuracy_score
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_consistent_length, column_or_1d

from pgm_treeising.integration.classification import (
    LikelihoodFactor,
    compute_class_log_posteriors,
    fit_class_models,
)
from pgm_treeising.integration.tables import read_score_weights

from ._base import TableEstimator, draw_seed


class TreeIsingClassifier(ClassifierMixin, TableEstimator):
    """A generative classifier for binary and categorical features, which may have missing values.

    By default it fits three models of the features given the class: a mixture of trees for each
    class, a mixture of the features and the class together, and naive Bayes. Bayes' rule combines
    their log-likelihoods with weights that minimize the cross-validated log-loss, which calibrates
    the probabilities. Missing values are summed out.

    Parameters
    ----------
    components : int or "auto", default="auto"
        "auto" is the calibrated combination. An integer gives the plain Bayes classifier of
        ``models_``, each a `pgm_treeising.tree_mixture` with that many trees, without calibration.
    states : optional
        As in `pgm_treeising.multiple_imputations`. By default they are inferred from all rows.
    random_state : int or RandomState, optional
        Seeds the fit.
    n_jobs : int, optional
        The number of threads. None means 1 outside of ``joblib.parallel_config``.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
        The sorted class labels.
    class_prior_ : ndarray of shape (n_classes,)
        The weighted proportion of each class.
    models_ : list of TreeMixture or CategoricalMixture
        The distribution of the features in each class, fitted to the rows of that class. It is a
        `CategoricalMixture` if the table has a categorical column or a one-hot block.

    Examples
    --------
    >>> import pandas as pd
    >>> from pgm_treeising import TreeIsing
    >>> from pgm_treeising_adapters.sklearn import TreeIsingClassifier
    >>> model = TreeIsing({("rain", "wet"): 1.0, ("wet", "slip"): 0.5}, states=("no", "yes"))
    >>> data = model.sample(2000, seed=0)
    >>> classifier = TreeIsingClassifier(random_state=0).fit(data[["wet", "slip"]], data["rain"])
    >>> classifier.predict(pd.DataFrame({"wet": ["yes", None], "slip": [None, "no"]})).tolist()
    ['yes', 'no']
    """

    _factors: list[LikelihoodFactor] | None = None  # default for pickles that predate it

    def __init__(
        self,
        components: int | str = "auto",
        *,
        states: Any = None,
        random_state: Any = None,
        n_jobs: int | None = None,
    ) -> None:
        self.components = components
        self.states = states
        self.random_state = random_state
        self.n_jobs = n_jobs

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit the models of each class, and calibrate their combination.

        Parameters
        ----------
        X : table of shape (n_samples, n_features)
            Binary columns, declared categorical columns or one-hot blocks. Values may be missing.
        y : array-like of shape (n_samples,)
            The class labels. There must be at least two classes, and no missing label.
        sample_weight : array-like of shape (n_samples,) or float, optional
            Row weights. Integer weights repeat rows.

        Returns
        -------
        self : TreeIsingClassifier

        Examples
        --------
        >>> from pgm_treeising_adapters.sklearn import TreeIsingClassifier
        >>> X = [[0, 0], [0, 1], [1, 0], [1, 1]] * 25
        >>> y = ["dry", "dry", "wet", "wet"] * 25
        >>> classifier = TreeIsingClassifier(random_state=0).fit(X, y)
        >>> classifier.classes_.tolist()
        ['dry', 'wet']
        """
        X = self._validate_table(X, reset=True)
        self.classes_, class_indices = _encode_target(X, y)
        result = fit_class_models(
            X,
            class_indices,
            components=self.components,
            sample_weight=sample_weight,
            states=self.states,
            seed=draw_seed(self.random_state),
            n_jobs=self._get_n_jobs(),
        )
        self.class_prior_ = result.prior
        self._factors = result.factors
        _, self.models_ = result.factors[0]
        return self

    def predict_log_proba(self, X: Any) -> np.ndarray:
        """Return the natural logarithm of `predict_proba`, computed without underflow.

        Parameters
        ----------
        X : table of shape (n_samples, n_features)
            The columns of the training table. Values may be missing.

        Returns
        -------
        ndarray of shape (n_samples, n_classes)
            The columns are in the order of ``classes_``.

        Examples
        --------
        >>> from pgm_treeising_adapters.sklearn import TreeIsingClassifier
        >>> X = [[0, 0], [0, 1], [1, 0], [1, 1]] * 25
        >>> y = ["dry", "dry", "wet", "wet"] * 25
        >>> classifier = TreeIsingClassifier(random_state=0).fit(X, y)
        >>> classifier.predict_log_proba([[0, 1], [1, None]]).argmax(axis=1).tolist()
        [0, 1]
        """
        X = self._validate_table(X, reset=False)
        factors = self._factors or [(1.0, self.models_)]
        return compute_class_log_posteriors(
            factors, self.class_prior_, X, n_jobs=self._get_n_jobs()
        )

    def predict_proba(self, X: Any) -> np.ndarray:
        """Return the probability of each class, given the observed values of each row.

        Parameters
        ----------
        X : table of shape (n_samples, n_features)
            The columns of the training table. Values may be missing.

        Returns
        -------
        ndarray of shape (n_samples, n_classes)
            The columns are in the order of ``classes_``.

        Examples
        --------
        >>> from pgm_treeising_adapters.sklearn import TreeIsingClassifier
        >>> X = [[0, 0], [0, 1], [1, 0], [1, 1]] * 25
        >>> y = ["dry", "dry", "wet", "wet"] * 25
        >>> classifier = TreeIsingClassifier(random_state=0).fit(X, y)
        >>> classifier.predict_proba([[0, 1], [1, None]]).round().tolist()
        [[1.0, 0.0], [0.0, 1.0]]
        """
        return np.exp(self.predict_log_proba(X))

    def predict(self, X: Any) -> np.ndarray:
        """Return the most probable class of each row.

        Parameters
        ----------
        X : table of shape (n_samples, n_features)
            The columns of the training table. Values may be missing.

        Returns
        -------
        ndarray of shape (n_samples,)

        Examples
        --------
        >>> from pgm_treeising_adapters.sklearn import TreeIsingClassifier
        >>> X = [[0, 0], [0, 1], [1, 0], [1, 1]] * 25
        >>> y = ["dry", "dry", "wet", "wet"] * 25
        >>> classifier = TreeIsingClassifier(random_state=0).fit(X, y)
        >>> classifier.predict([[0, 1], [1, None]]).tolist()
        ['dry', 'wet']
        """
        class_indices = self.predict_log_proba(X).argmax(axis=1)
        return self.classes_[class_indices]

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Return the mean accuracy of `predict`.

        Parameters
        ----------
        X : table of shape (n_samples, n_features)
            The columns of the training table. Values may be missing.
        y : array-like of shape (n_samples,)
            The true class labels.
        sample_weight : array-like of shape (n_samples,) or float, optional
            The weight of each row in the mean.

        Returns
        -------
        float

        Examples
        --------
        >>> from pgm_treeising_adapters.sklearn import TreeIsingClassifier
        >>> X = [[0, 0], [0, 1], [1, 0], [1, 1]] * 25
        >>> y = ["dry", "dry", "wet", "wet"] * 25
        >>> classifier = TreeIsingClassifier(random_state=0).fit(X, y)
        >>> classifier.score(X, y)
        1.0
        """
        predicted = self.predict(X)
        weights = read_score_weights(sample_weight, len(predicted))
        return float(accuracy_score(y, predicted, sample_weight=weights))


def _encode_target(X: Any, y: Any) -> tuple[np.ndarray, np.ndarray]:
    """Validate ``y``, and return the sorted classes and each row's index into them."""
    if y is None:
        raise ValueError("this classifier requires y to be passed, but the target y is None.")
    y = column_or_1d(y, warn=True)
    is_missing = pd.isna(y)
    if is_missing.any():
        raise ValueError(f"y has a missing value (NaN) at position {is_missing.argmax()}.")
    check_classification_targets(y)
    check_consistent_length(X, y)
    classes, class_indices = np.unique(y, return_inverse=True)
    if len(classes) < 2:
        raise ValueError(f"y has only one class, {classes.tolist()[0]!r}; at least 2 are required.")
    return classes, class_indices
