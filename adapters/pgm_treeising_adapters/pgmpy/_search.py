"""The Chow-Liu algorithm as a pgmpy structure search."""

from collections.abc import Hashable
from typing import Any, Self

import networkx as nx
import numpy as np
import pandas as pd
from pgmpy import config
from pgmpy.base import DAG
from pgmpy.causal_discovery import ExpertKnowledge
from sklearn.utils import Tags
from sklearn.utils.metadata_routing import AutoRequestMixin

from pgm_treeising.integration.structure import SearchResult, search_augmented_tree, search_tree
from pgm_treeising.integration.tables import get_column_names

from ._constraints import read_search_constraints

try:
    from pgmpy.causal_discovery._base import BaseCausalDiscovery
except ImportError:  # the base class is private in pgmpy 1.1.2
    from pgmpy.causal_discovery._base import _BaseCausalDiscovery as BaseCausalDiscovery

_FITTED_ATTRIBUTES = (
    "adjacency_matrix_",
    "causal_graph_",
    "classes_",
    "feature_names_in_",
    "model_",
    "n_features_in_",
)


class ChowLiuSearch(AutoRequestMixin, BaseCausalDiscovery):
    """The Chow-Liu algorithm as a pgmpy structure search, for any discrete table.

    Edges point away from the root. They only factorize the distribution: the data do not identify
    their direction. Integer columns, constant columns and missing values are accepted.
    A binary table gets the fit of `pgm_treeising.chow_liu`. Any other table may have up to 10,000
    states in total.

    Parameters
    ----------
    root_node : hashable, optional
        The root. As in pgmpy, the default has the highest total mutual information.
    class_node : hashable, optional
        A column with any number of states, which gives tree-augmented naive Bayes.
    fields : bool, default=True
        As in `pgm_treeising.chow_liu`. False requires a binary table.
    smoothing : float or "auto", default="auto"
        The number of pseudo-rows. For a table that is not binary, it is the equivalent sample size
        of a BDeu prior on the CPDs, "auto" means 1, and the graph does not depend on it.
    states : sequence or dict of sequences, optional
        The states of all columns, or of the named ones, including states that do not occur.
    penalty : {None, "bic"}, default=None
        "bic" returns the forest with the highest BIC score.
    n_jobs, show_progress
        As in `pgm_treeising.chow_liu`.
    required, forbidden : iterable of (u, v)
        Undirected edges that the graph must, or must not, contain.
    expert_knowledge : pgmpy.causal_discovery.ExpertKnowledge, optional
        Its ``required_edges`` and ``forbidden_edges`` are directed: forbidding ``(u, v)`` allows
        ``(v, u)``. The default root changes to satisfy them. If no root does, the conflicting
        edges are excluded and the search repeats, which is greedy. Other constraints raise
        ``ValueError``.

    Attributes
    ----------
    causal_graph_ : pgmpy.base.DAG
        The learned graph, with a node for each column.
    adjacency_matrix_ : pandas.DataFrame
        The adjacency matrix of ``causal_graph_``.
    model_ : TreeIsing, TreeMixture or pgmpy.models.DiscreteBayesianNetwork
        The fitted model. If all columns other than ``class_node`` are binary, it is a `TreeIsing`,
        or a `TreeMixture` with a component for each of ``classes_``. Otherwise it is a network on
        ``causal_graph_``.

    Examples
    --------
    >>> from pgmpy.causal_discovery import ExpertKnowledge
    >>> from pgm_treeising import TreeIsing
    >>> from pgm_treeising_adapters.pgmpy import ChowLiuSearch
    >>> data = TreeIsing({("rain", "wet"): 1.0, ("wet", "slip"): 0.5}).sample(500, seed=0)
    >>> sorted(ChowLiuSearch(root_node="wet").fit(data).causal_graph_.edges)
    [('wet', 'rain'), ('wet', 'slip')]
    >>> knowledge = ExpertKnowledge(required_edges=[("rain", "wet")])
    >>> sorted(ChowLiuSearch(expert_knowledge=knowledge).fit(data).causal_graph_.edges)
    [('rain', 'wet'), ('wet', 'slip')]

    A column may have more than two states:

    >>> data["hazards"] = (data["wet"] == 1).astype(int) + (data["slip"] == 1)
    >>> ChowLiuSearch().fit(data).model_.get_cpds("hazards").state_names["hazards"]
    [0, 1, 2]
    """

    _tags = {  # noqa: RUF012
        "name": "chow_liu_search",
        "data_types": ["discrete"],
        "identifiable_graph": "cpdag",
        "requires_target": False,
        "capability:multivariate": True,
        "capability:expert_knowledge": ["forbidden_edges", "required_edges"],
        "assumption:causal_sufficiency": True,
        "assumption:acyclicity": True,
        "assumption:faithfulness": False,
        "assumption:linearity": False,
        "assumption:additive_noise": False,
        "assumption:gaussian_noise": False,
        "assumption:non_gaussian_noise": False,
        "assumption:low_noise": False,
    }

    # Defaults for pickles that predate these parameters.
    class_node: Hashable | None = None
    expert_knowledge: ExpertKnowledge | None = None

    def __init__(
        self,
        root_node: Hashable | None = None,
        *,
        class_node: Hashable | None = None,
        fields: bool = True,
        smoothing: float | str = "auto",
        states: Any = None,
        required: Any = (),
        forbidden: Any = (),
        expert_knowledge: ExpertKnowledge | None = None,
        penalty: str | None = None,
        n_jobs: int | None = None,
        show_progress: bool = True,
    ) -> None:
        self.root_node = root_node
        self.class_node = class_node
        self.fields = fields
        self.smoothing = smoothing
        self.states = states
        self.required = required
        self.forbidden = forbidden
        self.expert_knowledge = expert_knowledge
        self.penalty = penalty
        self.n_jobs = n_jobs
        self.show_progress = show_progress

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Learn the graph and the model.

        Parameters
        ----------
        X : table
            Discrete columns, which may have missing values. As in pgmpy, the columns of an array
            are named x0, x1, and so on.
        y : None
            Ignored.
        sample_weight : array-like of shape (row_count,) or float, optional
            Row weights. Integer weights repeat rows.

        Returns
        -------
        self : ChowLiuSearch

        Examples
        --------
        >>> from pgm_treeising import TreeIsing
        >>> from pgm_treeising_adapters.pgmpy import ChowLiuSearch
        >>> data = TreeIsing({("rain", "wet"): 1.0, ("wet", "slip"): 0.5}).sample(500, seed=0)
        >>> sorted(ChowLiuSearch(root_node="rain").fit(data).causal_graph_.edges)
        [('rain', 'wet'), ('wet', 'slip')]
        """
        # A fit that fails, or has no class_node, must not leave attributes of the previous fit.
        for name in _FITTED_ATTRIBUTES:
            self.__dict__.pop(name, None)
        X = _convert_array_to_frame(X)
        columns = get_column_names(X)
        result = self._search_structure(X, columns, sample_weight)
        self.model_ = result.model
        if result.classes is not None:
            self.classes_ = result.classes
        graph = DAG()
        graph.add_nodes_from(columns)
        graph.add_edges_from(result.edges)
        self.causal_graph_ = graph
        self.adjacency_matrix_ = nx.to_pandas_adjacency(graph, weight=None, dtype=int)
        self.n_features_in_ = len(columns)
        self.feature_names_in_ = np.fromiter(columns, dtype=object)
        return self

    def score(self, X: Any = None, true_graph: DAG | None = None, metric: Any = None) -> Any:
        """Score ``causal_graph_`` with a pgmpy metric.

        Parameters
        ----------
        X : DataFrame or ndarray, optional
            Rows without missing values, for an unsupervised metric.
        true_graph : pgmpy.base.DAG, optional
            The reference graph, for a supervised metric.
        metric : str or pgmpy metric, optional
            By default, the one that pgmpy chooses for the given arguments.

        Returns
        -------
        object
            The value of the metric, such as a float or a DataFrame.

        Raises
        ------
        ValueError
            If ``X`` has a missing value.

        Examples
        --------
        >>> from pgmpy.base import DAG
        >>> from pgm_treeising import TreeIsing
        >>> from pgm_treeising_adapters.pgmpy import ChowLiuSearch
        >>> data = TreeIsing({("rain", "wet"): 1.0, ("wet", "slip"): 0.5}).sample(500, seed=0)
        >>> search = ChowLiuSearch(root_node="rain").fit(data)
        >>> int(search.score(true_graph=DAG([("rain", "wet"), ("wet", "slip")]), metric="SHD"))
        0
        """
        X = _convert_array_to_frame(X)
        if isinstance(X, pd.DataFrame):
            incomplete_columns = X.columns[X.isna().any()].tolist()
            if incomplete_columns:
                raise ValueError(
                    f"column {incomplete_columns[0]!r} has missing values, which pgmpy's metrics "
                    "do not support. Pass X.dropna(), or evaluate model_ with certify."
                )
            X = X.astype("category")  # pgmpy treats numeric columns as continuous
        return super().score(X, true_graph, metric)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags

    def _search_structure(
        self, X: Any, columns: tuple[Hashable, ...], sample_weight: Any
    ) -> SearchResult:
        """Search for a forest, or for tree-augmented naive Bayes if there is a ``class_node``."""
        constraints = read_search_constraints(
            columns,
            required=self.required,
            forbidden=self.forbidden,
            expert_knowledge=self.expert_knowledge,
            root_node=self.root_node,
            class_node=self.class_node,
        )
        options: dict[str, Any] = {
            "root_node": self.root_node,
            "sample_weight": sample_weight,
            "states": self.states,
            "n_jobs": self.n_jobs,
            "show_progress": self.show_progress and config.SHOW_PROGRESS,
        }
        if self.class_node is None:
            options.update(fields=self.fields, smoothing=self.smoothing, penalty=self.penalty)
            return search_tree(X, constraints, **options)
        self._validate_class_node(columns)
        return search_augmented_tree(X, constraints, class_node=self.class_node, **options)

    def _validate_class_node(self, columns: tuple[Hashable, ...]) -> None:
        if self.class_node not in columns:
            raise ValueError(f"class_node must be a column of X, got {self.class_node!r}.")
        if self.class_node == self.root_node:
            raise ValueError(f"class_node and root_node must differ, got {self.class_node!r}.")
        if (self.fields, self.smoothing, self.penalty) != (True, "auto", None):
            raise ValueError(
                "fields, smoothing and penalty do not apply with a class_node. Got "
                f"fields={self.fields!r}, smoothing={self.smoothing!r}, penalty={self.penalty!r}."
            )


def _convert_array_to_frame(X: Any) -> Any:
    """Wrap a 2-D array in a DataFrame with pgmpy's column names. Return other inputs unchanged."""
    if not isinstance(X, np.ndarray) or X.ndim != 2:
        return X
    return pd.DataFrame(X, columns=[f"x{index}" for index in range(X.shape[1])], copy=False)
