"""Imputation of missing values with a tree or a mixture of trees."""

from numbers import Integral
from typing import Any, Self

from sklearn import get_config
from sklearn.base import OneToOneFeatureMixin, TransformerMixin
from sklearn.utils import Tags, check_random_state

from ._base import UnsupervisedEstimator, draw_seed
from ._containers import convert_to_numpy, convert_to_pandas, convert_to_polars


class TreeIsingImputer(OneToOneFeatureMixin, TransformerMixin, UnsupervisedEstimator):
    """An imputer that replaces a row's missing values with their most probable joint state.

    In a table with categorical columns or one-hot blocks, each missing variable gets its own most
    probable state, and the blocks are returned one-hot.

    Parameters
    ----------
    tree, fields, smoothing, penalty, states, components, n_jobs
        As in `TreeIsingDensity`.
    sample_posterior : bool, default=False
        Whether to draw the missing values from their posterior instead, which preserves each
        column's marginal distribution. Each call of `transform` makes new draws.
    random_state : int or RandomState, optional
        Seeds the draws and the fit of a mixture. With an integer, `fit` restarts the sequence of
        draws and an unpickled imputer continues it.

    Attributes
    ----------
    model_ : TreeIsing, TreeMixture or CategoricalMixture
        The fitted model.

    Examples
    --------
    >>> from pgm_treeising_adapters.sklearn import TreeIsingImputer
    >>> imputer = TreeIsingImputer().fit([[0, 0], [1, 1], [1, 1]])
    >>> imputer.transform([[0, None]]).tolist()
    [[0, 0]]
    """

    sample_posterior = False  # default for pickles that predate the parameter

    def __init__(
        self,
        tree: Any = None,
        *,
        fields: bool = True,
        smoothing: float | str = "auto",
        penalty: str | None = None,
        states: Any = None,
        components: int | str | None = None,
        sample_posterior: bool = False,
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
        self.sample_posterior = sample_posterior

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.non_deterministic = bool(self.sample_posterior)
        return tags

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        if "model_" in state and "_imputation_rng" not in state:  # pickled by version 0.2 or older
            self._reset_imputation_rng()

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Fit ``model_`` as `TreeIsingDensity.fit` does, and restart the sequence of draws.

        Parameters
        ----------
        X : table of shape (n_samples, n_features)
            Binary or categorical columns, which may have missing values.
        y : None
            Ignored.
        sample_weight : array-like of shape (n_samples,) or float, optional
            Row weights. Integer weights repeat rows.

        Returns
        -------
        self : TreeIsingImputer

        Examples
        --------
        >>> from pgm_treeising_adapters.sklearn import TreeIsingImputer
        >>> TreeIsingImputer().fit([[0, 0], [1, 1], [1, None]] * 10).model_.edges
        ((0, 1),)
        """
        super().fit(X, y, sample_weight)
        self._reset_imputation_rng()
        return self

    def transform(self, X: Any) -> Any:
        """Return ``X`` with its missing values imputed.

        Parameters
        ----------
        X : table of shape (n_samples, n_features)
            The columns of the training table. Values may be missing.

        Returns
        -------
        ndarray, or the DataFrame that ``set_output`` selects
            The columns are in the order of the training table.

        Examples
        --------
        >>> from pgm_treeising_adapters.sklearn import TreeIsingImputer
        >>> imputer = TreeIsingImputer().fit([[0, 0], [1, 1]] * 10)
        >>> imputer.transform([[0, None], [None, 1]]).tolist()
        [[0, 0], [1, 1]]
        """
        table = self._validate_table(X, reset=False)
        seed = draw_seed(self._imputation_rng) if self.sample_posterior else None
        imputed = self.model_.impute(
            table, draw=self.sample_posterior, seed=seed, n_jobs=self._get_n_jobs()
        )
        # scikit-learn would build the container from one array, which has a single dtype.
        output_config = getattr(self, "_sklearn_output_config", {})
        container = output_config.get("transform", get_config()["transform_output"])
        converters = {"pandas": convert_to_pandas, "polars": convert_to_polars}
        return converters.get(container, convert_to_numpy)(imputed)

    def _reset_imputation_rng(self) -> None:
        # None stays None: a pickled copy of NumPy's global state would repeat in every process.
        is_seed = isinstance(self.random_state, Integral)
        self._imputation_rng = (
            check_random_state(self.random_state) if is_seed else self.random_state
        )
