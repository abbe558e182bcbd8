"""Density estimation with a tree or a mixture of trees."""

from typing import Any

import numpy as np
from sklearn.base import DensityMixin
from sklearn.utils.validation import check_is_fitted

from pgm_treeising.integration.tables import build_weight_options, read_score_weights

from ._base import UnsupervisedEstimator, draw_seed
from ._containers import convert_to_numpy


class TreeIsingDensity(DensityMixin, UnsupervisedEstimator):
    """A density estimator for binary and categorical columns, which may have missing values.

    A column is categorical if its dtype or ``states`` declares 3 to 32 states. Three or more
    adjacent 0/1 columns that sum to 1 are a one-hot block, which is one categorical variable.

    Parameters
    ----------
    tree : edge list, graph or model, optional
        A fixed structure, fitted by `pgm_treeising.moment_match`. Columns that it omits are
        independent. By default `pgm_treeising.chow_liu` learns the structure. An empty list means
        no edges, as in latent class analysis.
    fields, smoothing, penalty
        Passed to the learner. ``fields`` and ``penalty`` require one component. Like a ``tree``
        with edges, they reject categorical columns, and treat one-hot columns as separate ones.
    states : sequence or dict of sequences, optional
        The states of all columns or of some. More than two make a column categorical.
    components : int or "auto", optional
        The number of trees, as in `pgm_treeising.tree_mixture`. The default is 1 for a binary
        table or an explicit ``smoothing``, and otherwise "auto".
    n_init, max_iter : int, optional
        The number of starting points for latent classes, and the maximum number of EM iterations
        in a run, as in `pgm_treeising.tree_mixture`.
    random_state : int or RandomState, optional
        Seeds the fit of a mixture.
    n_jobs : int, optional
        The number of threads. None means 1 outside of ``joblib.parallel_config``.

    Attributes
    ----------
    model_ : TreeIsing, TreeMixture or CategoricalMixture
        The fitted model, which is the last if there is a categorical column or a one-hot block.

    Examples
    --------
    >>> from pgm_treeising import TreeIsing
    >>> from pgm_treeising_adapters.sklearn import TreeIsingDensity
    >>> X = TreeIsing({("rain", "wet"): 1.0}).sample(1000, seed=0)
    >>> round(TreeIsingDensity().fit(X).score(X), 1)
    -1.1
    """

    # Defaults for pickles that predate these parameters.
    n_init: int | None = None
    max_iter: int | None = None

    def __init__(
        self,
        tree: Any = None,
        *,
        fields: bool = True,
        smoothing: float | str = "auto",
        penalty: str | None = None,
        states: Any = None,
        components: int | str | None = None,
        n_init: int | None = None,
        max_iter: int | None = None,
        random_state: Any = None,
        n_jobs: int | None = None,
    ) -> None:
        super().__init__(
            tree,
            fields=fields,
            smoothing=smoothing,
            penalty=penalty,
            states=states,
            components=components,
            random_state=random_state,
            n_jobs=n_jobs,
        )
        self.n_init = n_init
        self.max_iter = max_iter

    def score_samples(self, X: Any) -> np.ndarray:
        """Return the log-probability of each row, with its missing values marginalized out.

        Parameters
        ----------
        X : table of shape (n_samples, n_features)
            The columns of the training table. Values may be missing.

        Returns
        -------
        ndarray of shape (n_samples,)

        Examples
        --------
        >>> from pgm_treeising_adapters.sklearn import TreeIsingDensity
        >>> density = TreeIsingDensity().fit([[0, 0], [0, 1], [1, 1], [1, 1]] * 250)
        >>> density.score_samples([[0, 0], [1, None]]).round(1).tolist()
        [-1.4, -0.7]
        """
        X = self._validate_table(X, reset=False)
        return convert_to_numpy(self.model_.log_prob(X, n_jobs=self._get_n_jobs()))

    def score(self, X: Any, y: Any = None, sample_weight: Any = None) -> float:
        """Return the mean log-probability of the rows.

        Parameters
        ----------
        X : table of shape (n_samples, n_features)
            The columns of the training table. Values may be missing.
        y : None
            Ignored.
        sample_weight : array-like of shape (n_samples,) or float, optional
            The weight of each row in the mean.

        Returns
        -------
        float

        Examples
        --------
        >>> from pgm_treeising_adapters.sklearn import TreeIsingDensity
        >>> density = TreeIsingDensity().fit([[0, 0], [0, 1], [1, 1], [1, 1]] * 250)
        >>> round(density.score([[0, 0], [0, 1]]), 1)
        -1.4
        """
        log_probabilities = self.score_samples(X)
        weights = read_score_weights(sample_weight, len(log_probabilities))
        if weights is not None:
            log_probabilities[weights == 0] = 0.0  # 0 * -inf would be NaN
        return float(np.average(log_probabilities, weights=weights))

    def bic(self, X: Any, sample_weight: Any = None) -> float:
        """Return the Bayesian information criterion of ``model_``. Lower is better.

        Parameters
        ----------
        X : table of shape (n_samples, n_features)
            The training table.
        sample_weight : array-like of shape (n_samples,) or float, optional
            The weights that `fit` was given.

        Returns
        -------
        float

        Examples
        --------
        >>> from pgm_treeising_adapters.sklearn import TreeIsingDensity
        >>> X = [[0, 0], [0, 1], [1, 1], [1, 1]] * 250
        >>> TreeIsingDensity().fit(X).bic(X) < TreeIsingDensity(tree=[]).fit(X).bic(X)
        True
        """
        X = self._validate_table(X, reset=False)
        options = build_weight_options(sample_weight, X)
        return self.model_.bic(X, n_jobs=self._get_n_jobs(), **options)

    def sample(self, n_samples: int = 1, random_state: Any = None) -> np.ndarray:
        """Draw independent rows from the model.

        Parameters
        ----------
        n_samples : int, default=1
            The number of rows.
        random_state : int or RandomState, optional
            Seeds the draws.

        Returns
        -------
        ndarray of shape (n_samples, n_features)

        Examples
        --------
        >>> from pgm_treeising_adapters.sklearn import TreeIsingDensity
        >>> density = TreeIsingDensity().fit([[0, 0], [0, 1], [1, 1], [1, 1]] * 250)
        >>> density.sample(5, random_state=0).shape
        (5, 2)
        """
        check_is_fitted(self)
        seed = draw_seed(random_state)
        return convert_to_numpy(self.model_.sample(n_samples, seed=seed, n_jobs=self._get_n_jobs()))
