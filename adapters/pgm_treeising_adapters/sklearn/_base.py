"""Base classes of the scikit-learn estimators: input validation, and fitting a single model."""

from typing import Any, Self

import networkx as nx
import pandas as pd
from joblib import effective_n_jobs
from sklearn.base import BaseEstimator
from sklearn.utils import Tags, check_random_state
from sklearn.utils.metadata_routing import AutoRequestMixin
from sklearn.utils.validation import check_array, check_is_fitted, validate_data

from pgm_treeising import CategoricalMixture, chow_liu, moment_match, tree_mixture
from pgm_treeising.integration.density import DensityModel, fit_density, require_binary_columns
from pgm_treeising.integration.graphs import read_nodes_and_edges
from pgm_treeising.integration.tables import (
    build_weight_options,
    convert_to_pandas_or_array,
    get_column_names,
    is_dataframe,
    require_columns,
)

from ._containers import rename_columns

_SEED_BOUND = 2**31  # exclusive; RandomState.randint supports it on every platform


class TableEstimator(AutoRequestMixin, BaseEstimator):
    """scikit-learn's input validation, for tables with strings and missing values.

    A fitted subclass has either a ``model_`` or a list of ``models_``.
    """

    n_jobs: int | None
    _is_fitted_on_array = False  # default for pickles that predate the attribute

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        tags.input_tags.sparse = True
        tags.input_tags.string = True
        tags.input_tags.categorical = True
        return tags

    def __sklearn_is_fitted__(self) -> bool:
        return bool(self._get_models())

    def _get_models(self) -> list[DensityModel]:
        return [self.model_] if hasattr(self, "model_") else getattr(self, "models_", [])

    def _get_n_jobs(self) -> int:
        """Return ``n_jobs``, for which None means 1 outside of ``joblib.parallel_config``."""
        return effective_n_jobs(None) if self.n_jobs is None else self.n_jobs

    def _validate_table(self, X: Any, reset: bool) -> Any:
        """Validate ``X`` for fitting (``reset=True``) or prediction, and return it as a table.

        A DataFrame is not converted to an array, which preserves its dtypes.
        """
        if reset:  # a failed fit must not leave the previous model
            for name in ("model_", "models_"):
                self.__dict__.pop(name, None)
            self._is_fitted_on_array = not is_dataframe(X)
        else:
            check_is_fitted(self)
        if is_dataframe(X) and not reset:
            return self._align_columns(X)
        X = convert_to_pandas_or_array(X)
        if not isinstance(X, pd.DataFrame):
            X = check_array(X, accept_sparse=True, dtype=None, ensure_all_finite=False)
        validate_data(self, X, reset=reset, skip_check_array=True)
        return X

    def _align_columns(self, X: Any) -> Any:
        """Match a DataFrame by name if it and the training table share names, else by position."""
        model = self._get_models()[0]
        variables = model.columns if isinstance(model, CategoricalMixture) else model.variables
        if hasattr(self, "feature_names_in_") or self._has_common_names(X, variables):
            require_columns(X, variables)  # a score on fewer columns would be inflated
            return X
        validate_data(self, X, reset=False, skip_check_array=True)
        return rename_columns(X, variables)

    def _has_common_names(self, X: Any, variables: tuple[Any, ...]) -> bool:
        """Compare the names as strings, since Polars and Arrow have no other column names."""
        column_names = set(map(str, get_column_names(X)))
        return not self._is_fitted_on_array and not column_names.isdisjoint(map(str, variables))


class UnsupervisedEstimator(TableEstimator):
    """Fits one ``model_`` to all columns. `TreeIsingDensity` documents the parameters."""

    # Defaults for pickles that predate these parameters.
    components: int | str | None = 1
    random_state: Any = None

    def __init__(
        self,
        tree: Any = None,
        *,
        fields: bool = True,
        smoothing: float | str = "auto",
        penalty: str | None = None,
        states: Any = None,
        components: int | str | None = None,
        random_state: Any = None,
        n_jobs: int | None = None,
    ) -> None:
        self.tree = tree
        self.fields = fields
        self.smoothing = smoothing
        self.penalty = penalty
        self.states = states
        self.components = components
        self.random_state = random_state
        self.n_jobs = n_jobs

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Fit ``model_`` to the columns of ``X``, in their order.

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
        self

        Examples
        --------
        >>> from pgm_treeising_adapters.sklearn import TreeIsingDensity
        >>> density = TreeIsingDensity().fit([[0, 0], [0, 1], [1, 1], [1, 1]] * 250)
        >>> density.model_.edges
        ((0, 1),)
        """
        X = self._validate_table(X, reset=True)
        self.model_ = self._fit_model(X, sample_weight)
        return self

    def _fit_model(self, X: Any, sample_weight: Any) -> DensityModel:
        """Call the learner that the options and the columns of ``X`` select."""
        if self.components not in (None, 1) and (self.fields, self.penalty) != (True, None):
            raise ValueError(
                "fields and penalty apply only with components=1, got "
                f"components={self.components!r}."
            )
        options = build_weight_options(sample_weight, X)
        options.update(smoothing=self.smoothing, states=self.states, n_jobs=self._get_n_jobs())
        tree = None if self.tree is None else _build_graph(self.tree, X)
        is_set = {
            "a tree with edges": tree is not None and not nx.is_empty(tree),
            f"fields={self.fields!r}": self.fields is not True,
            f"penalty={self.penalty!r}": self.penalty is not None,
        }
        binary_option = next(filter(is_set.get, is_set), None)
        # The imputer has neither, as a transformer with max_iter must also report n_iter_.
        em_options: dict[str, Any] = {
            name: getattr(self, name, None) for name in ("n_init", "max_iter")
        }
        if binary_option is None:
            return fit_density(
                X,
                components=self.components,
                has_edges=tree is None,
                draw_seed=lambda: draw_seed(self.random_state),
                **em_options,
                **options,
            )

        require_binary_columns(X, self.states, binary_option)
        if self.components is not None and self.components != 1:
            seed = draw_seed(self.random_state)
            return tree_mixture(
                X, components=self.components, tree=tree, seed=seed, **em_options, **options
            )
        options.update(fields=self.fields)
        if tree is None:
            return chow_liu(X, penalty=self.penalty, **options)
        if self.penalty is not None:
            raise ValueError(
                f"penalty selects edges, so it must be None if tree is given, got {self.penalty!r}."
            )
        return moment_match(X, tree, **options)


def draw_seed(random_state: Any) -> int:
    """Return an integer seed drawn from scikit-learn's ``random_state``."""
    return int(check_random_state(random_state).randint(_SEED_BOUND))


def _build_graph(tree: Any, X: Any) -> nx.Graph:
    """Return a graph with the edges of ``tree`` and a node for each column of ``X``, in order."""
    nodes, edges = read_nodes_and_edges(tree)
    if isinstance(X, pd.DataFrame):
        columns = list(X.columns)
    else:
        columns = list(range(X.shape[1]))
        if not set(nodes) <= set(columns):
            raise ValueError(
                f"X is an array, so the nodes of tree must be column indices, got {nodes!r}."
            )
    graph = nx.empty_graph(columns)
    graph.add_edges_from(edges)
    return graph
