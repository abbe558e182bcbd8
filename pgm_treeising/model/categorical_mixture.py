"""The public class of mixtures of trees over binary and categorical variables."""

from collections.abc import Hashable, Mapping, Sequence
from typing import Any, Self

import numpy as np
import pandas as pd

from ..core import Tree
from ..core.forest import build_forest_from_parents
from ..core.inference.sampling import spawn_generators
from ..data import Samples, TableLike, WeightArguments, WeightType, open_table
from ..data.backends.pandas import create_empty_table
from ..data.categorical import EncodedRows, TableEncoder
from ..data.weights import resolve_weights
from ..distributions import MixtureDistribution
from ..distributions.categorical import CategoricalDistribution
from ..formatting import format_count
from ..labels import Labels, States
from ..parallel import ParallelExecutor
from ..validation import validate_bool, validate_integer
from .base import compute_bic
from .parameters import FrozenMapping


class CategoricalMixture:
    """A mixture of trees over binary and categorical variables, with exact probabilities.

    It is the ``model_`` of a scikit-learn estimator that was fitted to a table with categorical
    columns or one-hot blocks. A block is one variable. Its name is the tuple of its columns, which
    are also its states. To store the model, use `pickle`.

    Examples
    --------
    >>> import pandas as pd
    >>> from pgm_treeising_adapters.sklearn import TreeIsingDensity
    >>> rows = pd.DataFrame({"size": [*"SSSMML"] * 50, "sold": [1, 1, 0, 1, 0, 0] * 50})
    >>> model = TreeIsingDensity(components=1).fit(rows.astype("category")).model_
    >>> model
    <CategoricalMixture of 1 tree over 2 variables>
    """

    _distribution: CategoricalDistribution

    def __init__(self) -> None:
        raise TypeError("a CategoricalMixture is fitted, as in TreeIsingDensity().fit(X).model_.")

    @classmethod
    def _from_distribution(cls, encoder: TableEncoder, spins: MixtureDistribution) -> Self:
        """Return the model in which the spins of ``encoder`` have the distribution ``spins``."""
        model = cls.__new__(cls)
        model._distribution = CategoricalDistribution(encoder, spins)
        return model

    @property
    def columns(self) -> tuple[Hashable, ...]:
        """The columns of the training table, in the order that arrays and results use.

        Examples
        --------
        >>> import pandas as pd
        >>> from pgm_treeising_adapters.sklearn import TreeIsingDensity
        >>> rows = pd.DataFrame({"size": [*"SSSMML"] * 50, "sold": [1, 1, 0, 1, 0, 0] * 50})
        >>> model = TreeIsingDensity(components=1).fit(rows.astype("category")).model_
        >>> model.columns
        ('size', 'sold')
        """
        return self._encoder.columns

    @property
    def variables(self) -> tuple[Hashable, ...]:
        """The variable names: `columns`, with each one-hot block as one tuple.

        Examples
        --------
        >>> import pandas as pd
        >>> from pgm_treeising_adapters.sklearn import TreeIsingDensity
        >>> rows = pd.DataFrame({"size": [*"SSSMML"] * 50, "sold": [1, 1, 0, 1, 0, 0] * 50})
        >>> model = TreeIsingDensity(components=1).fit(rows.astype("category")).model_
        >>> model.variables
        ('size', 'sold')
        """
        return self._encoder.labels.variables

    @property
    def states(self) -> Mapping[Hashable, States]:
        """A read-only mapping from each variable to its states.

        Examples
        --------
        >>> import pandas as pd
        >>> from pgm_treeising_adapters.sklearn import TreeIsingDensity
        >>> rows = pd.DataFrame({"size": [*"SSSMML"] * 50, "sold": [1, 1, 0, 1, 0, 0] * 50})
        >>> model = TreeIsingDensity(components=1).fit(rows.astype("category")).model_
        >>> model.states["size"]
        ('L', 'M', 'S')
        """
        return FrozenMapping(zip(self.variables, self._encoder.labels.states))

    @property
    def weights(self) -> np.ndarray:
        """The mixture weights, which sum to 1.

        Examples
        --------
        >>> import pandas as pd
        >>> from pgm_treeising_adapters.sklearn import TreeIsingDensity
        >>> rows = pd.DataFrame({"size": [*"SSSMML"] * 50, "sold": [1, 1, 0, 1, 0, 0] * 50})
        >>> model = TreeIsingDensity(components=1).fit(rows.astype("category")).model_
        >>> model.weights
        array([1.])
        """
        return np.exp(self._distribution.spins.log_weights)

    def get_profiles(self) -> pd.DataFrame:
        """Return the probability of each state of each variable within each component.

        In latent class analysis, these are the item-response probabilities.

        Returns
        -------
        pandas.DataFrame
            One row for each component, and one column for each (variable, state).

        Examples
        --------
        >>> import pandas as pd
        >>> from pgm_treeising_adapters.sklearn import TreeIsingDensity
        >>> rows = pd.DataFrame({"size": [*"SSSMML"] * 50, "sold": [1, 1, 0, 1, 0, 0] * 50})
        >>> model = TreeIsingDensity(components=1).fit(rows.astype("category")).model_
        >>> model.get_profiles()["size"].round(2)
        state     L     M    S
        0      0.17  0.33  0.5
        """
        means = [tree.compute_marginals()[:, 1] for tree in self._distribution.spins.components]
        profiles = self._encoder.compute_state_probabilities(np.transpose(means))
        return pd.DataFrame(profiles.T, columns=self._encoder.state_labels.axis)

    def log_prob(
        self, data: TableLike, *, n_jobs: int | None = None, show_progress: bool = True
    ) -> Any:
        """Return the log-likelihood of each row, with the unobserved variables summed out.

        Parameters
        ----------
        data : table
            One row of evidence for each sample. Missing values and absent columns are unobserved.
        n_jobs : int, optional
            Number of threads. The result does not depend on it.
        show_progress : bool, default=True
            Whether to show a progress bar during a long computation.

        Returns
        -------
        Series or array
            ln P(observed values), which is −inf if a one-hot block has no 1 or several.

        Examples
        --------
        >>> import pandas as pd
        >>> from pgm_treeising_adapters.sklearn import TreeIsingDensity
        >>> rows = pd.DataFrame({"size": [*"SSSMML"] * 50, "sold": [1, 1, 0, 1, 0, 0] * 50})
        >>> model = TreeIsingDensity(components=1).fit(rows.astype("category")).model_
        >>> round(model.log_prob({"size": "S"}), 1)
        -0.7
        """
        executor = ParallelExecutor(n_jobs, show_progress)
        rows = self._read_rows(data, executor)
        return rows.reader.table.wrap_scores(self._score_rows(rows, executor), "log_prob")

    def posteriors(
        self, data: TableLike, *, n_jobs: int | None = None, show_progress: bool = True
    ) -> Any:
        """Return P(state | the row's observed values) for each row, variable and state.

        Parameters
        ----------
        data : table
            One row of evidence for each sample. Missing values and absent columns are unobserved.
        n_jobs : int, optional
            Number of threads. The result does not depend on it.
        show_progress : bool, default=True
            Whether to show a progress bar during a long computation.

        Returns
        -------
        table
            Probabilities, with the rows of ``data`` and one column for each (variable, state).

        Examples
        --------
        >>> import pandas as pd
        >>> from pgm_treeising_adapters.sklearn import TreeIsingDensity
        >>> rows = pd.DataFrame({"size": [*"SSSMML"] * 50, "sold": [1, 1, 0, 1, 0, 0] * 50})
        >>> model = TreeIsingDensity(components=1).fit(rows.astype("category")).model_
        >>> model.posteriors(pd.DataFrame({"size": ["L"]}))["sold"].round(1)
        state    0    1
        0      1.0  0.0
        """
        executor = ParallelExecutor(n_jobs, show_progress)
        rows = self._read_rows(data, executor)
        probabilities = self._distribution.compute_posteriors(rows, executor)
        return rows.reader.table.wrap_matrix(probabilities, self._encoder.state_labels)

    def memberships(
        self, data: TableLike, *, n_jobs: int | None = None, show_progress: bool = True
    ) -> Any:
        """Return the responsibilities P(component | the row's observed values) of each row.

        Parameters
        ----------
        data : table
            One row of evidence for each sample. Missing values and absent columns are unobserved.
        n_jobs : int, optional
            Number of threads. The result does not depend on it.
        show_progress : bool, default=True
            Whether to show a progress bar during a long computation.

        Returns
        -------
        table
            Probabilities, with the rows of ``data`` and one column for each component.

        Examples
        --------
        >>> import pandas as pd
        >>> from pgm_treeising_adapters.sklearn import TreeIsingDensity
        >>> rows = pd.DataFrame({"size": [*"SSSMML"] * 50, "sold": [1, 1, 0, 1, 0, 0] * 50})
        >>> model = TreeIsingDensity(components=1).fit(rows.astype("category")).model_
        >>> model.memberships(rows).shape
        (300, 1)
        """
        executor = ParallelExecutor(n_jobs, show_progress)
        rows = self._read_rows(data, executor)
        probabilities = self._distribution.compute_responsibilities(rows, executor)
        return rows.reader.table.wrap_matrix(probabilities, Labels(range(len(probabilities)), ()))

    def impute(
        self,
        data: TableLike,
        *,
        draw: bool = False,
        seed: Any = None,
        n_jobs: int | None = None,
        show_progress: bool = True,
    ) -> Any:
        """Return ``data`` with each missing variable set to its most probable state.

        That state is exact given the row's observed values, and is chosen for each variable
        separately, which maximizes the expected number of correct values.

        Parameters
        ----------
        data : table
            One row of evidence for each sample. Missing values and absent columns are unobserved.
        draw : bool, default=False
            Whether to take an exact draw from each row's joint posterior instead. Draws preserve
            rates and correlations, whereas modes overrepresent frequent states.
        seed : int or numpy.random.Generator, optional
            The source of randomness for ``draw``.
        n_jobs : int, optional
            Number of threads. The result does not depend on it.
        show_progress : bool, default=True
            Whether to show a progress bar during a long computation.

        Returns
        -------
        table
            The rows of ``data``, in its dtypes, with all of `columns` complete.

        Examples
        --------
        >>> import pandas as pd
        >>> from pgm_treeising_adapters.sklearn import TreeIsingDensity
        >>> rows = pd.DataFrame({"size": [*"SSSMML"] * 50, "sold": [1, 1, 0, 1, 0, 0] * 50})
        >>> model = TreeIsingDensity(components=1).fit(rows.astype("category")).model_
        >>> model.impute(pd.DataFrame({"sold": [1]}))
          size  sold
        0    S     1
        """
        rng = None
        if validate_bool("draw", draw):
            (rng,) = spawn_generators(seed, 1)
        executor = ParallelExecutor(n_jobs, show_progress)
        return self._distribution.impute(self._read_rows(data, executor), executor, rng)

    def sample(
        self, n: int, *, seed: Any = None, n_jobs: int | None = None, show_progress: bool = True
    ) -> pd.DataFrame:
        """Draw independent, exact samples. `impute` draws them given evidence.

        Parameters
        ----------
        n : int
            Number of samples.
        seed : int or numpy.random.Generator, optional
            The source of randomness.
        n_jobs : int, optional
            Number of threads. The result does not depend on it.
        show_progress : bool, default=True
            Whether to show a progress bar during a long computation.

        Returns
        -------
        pandas.DataFrame
            ``n`` rows, with the `columns` of the training table.

        Examples
        --------
        >>> import pandas as pd
        >>> from pgm_treeising_adapters.sklearn import TreeIsingDensity
        >>> rows = pd.DataFrame({"size": [*"SSSMML"] * 50, "sold": [1, 1, 0, 1, 0, 0] * 50})
        >>> model = TreeIsingDensity(components=1).fit(rows.astype("category")).model_
        >>> model.sample(5, seed=0).shape
        (5, 2)
        """
        table = create_empty_table(validate_integer("n", n, 0))
        return self.impute(table, draw=True, seed=seed, n_jobs=n_jobs, show_progress=show_progress)

    def bic(
        self,
        data: TableLike,
        *,
        weights: Any = None,
        weight_type: WeightType | None = None,
        n_jobs: int | None = None,
        show_progress: bool = True,
    ) -> float:
        """Return the Bayesian information criterion, as `TreeMixture.bic` does. Lower is better.

        In each component, a variable with K states has K − 1 free parameters, and an edge between
        two variables has one.

        Parameters
        ----------
        data : table
            One row of evidence for each sample. Missing values and absent columns are unobserved.
        weights : array-like of shape (row_count,), optional
            A non-negative weight for each row.
        weight_type : {"frequency", "sampling"}, optional
            The meaning of ``weights``. See `moment_match` for how it is inferred by default.
        n_jobs : int, optional
            Number of threads. The result does not depend on it.
        show_progress : bool, default=True
            Whether to show a progress bar during a long computation.

        Returns
        -------
        float

        Examples
        --------
        >>> import pandas as pd
        >>> from pgm_treeising_adapters.sklearn import TreeIsingDensity
        >>> rows = pd.DataFrame({"size": [*"SSSMML"] * 50, "sold": [1, 1, 0, 1, 0, 0] * 50})
        >>> model = TreeIsingDensity(components=1).fit(rows.astype("category")).model_
        >>> model.bic(rows) < 2 * 300 * 1.8
        True
        """
        executor = ParallelExecutor(n_jobs, show_progress)
        rows = self._read_rows(data, executor)
        weighting = WeightArguments(weights, weight_type)
        row_weights, is_frequency = resolve_weights(weighting, rows.reader.table, self.columns)
        samples = Samples(self._encoder.column_labels, rows.column_bits, row_weights, is_frequency)
        return compute_bic(samples, self._score_rows(rows, executor), self._count_parameters())

    def __eq__(self, other: object) -> bool:
        return isinstance(other, CategoricalMixture) and self.__reduce__() == other.__reduce__()

    def __hash__(self) -> int:
        return hash((self.variables, *self.weights))

    def __repr__(self) -> str:
        trees = format_count(len(self.weights), "tree")
        variables = format_count(len(self.variables), "variable")
        return f"<CategoricalMixture of {trees} over {variables}>"

    def __reduce__(self) -> tuple[Any, ...]:
        encoder = self._encoder
        mixture = self._distribution.spins.mixture
        return restore_categorical_mixture, (
            encoder.columns,
            encoder.column_labels.states,
            [(block.start, block.stop) for block in encoder.blocks],
            list(map(list, encoder.state_orders)),
            mixture.log_weights.tolist(),
            mixture.parent.tolist(),
            mixture.log_table.tolist(),
        )

    @property
    def _encoder(self) -> TableEncoder:
        return self._distribution.encoder

    def _read_rows(self, data: TableLike, executor: ParallelExecutor) -> EncodedRows:
        return self._encoder.read_rows(open_table(data), executor, partial=True)

    def _score_rows(self, rows: EncodedRows, executor: ParallelExecutor) -> np.ndarray:
        log_likelihoods = self._distribution.compute_log_likelihoods(rows, executor)
        log_likelihoods[rows.is_invalid] = -np.inf
        return log_likelihoods

    def _count_parameters(self) -> int:
        """Count a field for each spin, the couplings outside of the chains, and the weights."""
        parent = self._distribution.spins.mixture.parent
        chain_edge_count = len(parent) * len(self._encoder.encoding.forest.edges)
        coupling_count = int(np.count_nonzero(parent >= 0)) - chain_edge_count
        return parent.size + coupling_count + len(parent) - 1


def restore_categorical_mixture(
    columns: Sequence[Hashable],
    states: Sequence[States],
    blocks: Sequence[tuple[int, int]],
    state_orders: Sequence[Sequence[int]],
    log_weights: list[float],
    parents: list[list[int]],
    log_tables: list[Any],
) -> CategoricalMixture:
    """Rebuild a pickled `CategoricalMixture`. Stored pickles depend on this name and signature."""
    block_ranges = [range(start, stop) for start, stop in blocks]
    encoder = TableEncoder(Labels(columns, states), block_ranges, state_orders)
    trees = [
        Tree(build_forest_from_parents(np.array(parent)), np.array(log_table))
        for parent, log_table in zip(parents, log_tables)
    ]
    spins = MixtureDistribution.from_trees(encoder.spin_labels, trees, np.array(log_weights))
    return CategoricalMixture._from_distribution(encoder, spins)


restore_categorical_mixture.__module__ = "pgm_treeising.model"  # independent of this file's name
