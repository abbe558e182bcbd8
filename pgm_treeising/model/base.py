"""The base class with the public methods that trees and mixtures have in common."""

import os
from collections.abc import Hashable, Iterable, Mapping
from functools import cached_property
from html import escape
from typing import Any, Self

import numpy as np
import pandas as pd

from ..core.distance.moments import compute_correlations
from ..core.inference.sampling import spawn_generators
from ..core.tree import SPIN_VALUES
from ..data import Samples, TableLike, TableReader, WeightArguments, WeightType, open_table
from ..data.weights import resolve_weights
from ..distributions import TractableDistribution
from ..labels import Labels, States
from ..parallel import ParallelExecutor
from ..validation import validate_bool, validate_integer
from . import queries, storage
from .formats import Document
from .parameters import FrozenMapping
from .queries import Evidence

_HTML_ROW_COUNT = 10  # keeps the notebook output of a large model short


class Model:
    """Base class of `TreeIsing` and `TreeMixture`.

    It validates arguments, and translates between the user's labels and the indices of the
    underlying `TractableDistribution`. A subclass adds access to its parameters.
    """

    _distribution: Any

    @classmethod
    def _from_distribution(cls, distribution: TractableDistribution) -> Self:
        """Return a model that wraps ``distribution``, without validation."""
        model = cls.__new__(cls)
        model._distribution = distribution
        return model

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the model to a JSON file, from which ``load`` restores it exactly.

        The write is atomic: if it fails, an existing file is unchanged.

        Parameters
        ----------
        path : str or path-like
            The destination. Its directory must exist.

        Raises
        ------
        ValueError
            If a variable name or state cannot be represented in JSON, or if ``path`` has the
            suffix of one of pgmpy's formats.

        Examples
        --------
        >>> from pgm_treeising import TreeIsing
        >>> model = TreeIsing({("rain", "wet"): 1.0}, fields={"rain": -0.5}, states=("no", "yes"))
        >>> model.save("weather.json")
        """
        storage.save(self._build_document(), path)

    @property
    def variables(self) -> tuple[Hashable, ...]:
        """The variable names, in the order that arrays and results use.

        Examples
        --------
        >>> from pgm_treeising import TreeIsing
        >>> TreeIsing({("rain", "wet"): 1.0}).variables
        ('rain', 'wet')
        """
        return self._labels.variables

    @property
    def states(self) -> Mapping[Hashable, States]:
        """A read-only mapping from each variable to its (negative state, positive state).

        These are the labels of the spins −1 and +1.

        Examples
        --------
        >>> from pgm_treeising import TreeIsing
        >>> TreeIsing({("rain", "wet"): 1.0}, states=("no", "yes")).states["wet"]
        ('no', 'yes')
        """
        return self._states

    def means(self) -> pd.Series:
        """Return the expected spin E[x_u] of each variable.

        Returns
        -------
        pandas.Series
            Values in [−1, 1], indexed by variable.

        Examples
        --------
        >>> from pgm_treeising import TreeIsing
        >>> model = TreeIsing({("rain", "wet"): 1.0}, fields={"rain": -0.5}, states=("no", "yes"))
        >>> model.means().round(3).to_dict()
        {'rain': -0.462, 'wet': -0.352}
        """
        means = self._distribution.compute_marginals() @ SPIN_VALUES
        return pd.Series(means, index=self._labels.axis)

    def summary(self) -> pd.DataFrame:
        """Return a table of each variable's states, marginal probability and parent edge.

        Returns
        -------
        pandas.DataFrame
            One row for each variable. ``minus`` and ``plus`` are its negative and positive states,
            and ``P(plus)`` is the probability of the latter. For a `TreeIsing`, ``parent`` is its
            parent, and ``coupling`` and ``information`` are the coupling and the mutual
            information (in nats) of the edge between them.

        Examples
        --------
        >>> from pgm_treeising import TreeIsing
        >>> model = TreeIsing({("rain", "wet"): 1.0}, fields={"rain": -0.5}, states=("no", "yes"))
        >>> model.summary().round(2)
             minus plus  P(plus) parent  coupling  information
        rain    no  yes     0.27   None       NaN          NaN
        wet     no  yes     0.32   rain       1.0         0.26
        """
        negative_states, positive_states = zip(*self._labels.states)
        columns = {
            "minus": np.fromiter(negative_states, object),
            "plus": np.fromiter(positive_states, object),
            "P(plus)": self._distribution.compute_marginals()[:, 1],
            **self._compute_edge_columns(),
        }
        # An explicit dtype stops pandas from converting the labels.
        series = {name: pd.Series(values, dtype=values.dtype) for name, values in columns.items()}
        return pd.DataFrame(series).set_axis(self._labels.axis)

    def correlations(self) -> pd.DataFrame:
        """Return the uncentered second moment E[x_u x_v] of every pair of spins.

        Returns
        -------
        pandas.DataFrame
            A symmetric matrix with the variables on both axes.

        Raises
        ------
        TooWide
            If there are too many variables for a dense matrix.

        Examples
        --------
        >>> from pgm_treeising import TreeIsing
        >>> model = TreeIsing({("rain", "wet"): 1.0}, fields={"rain": -0.5}, states=("no", "yes"))
        >>> model.correlations().round(3).loc["rain"].to_dict()
        {'rain': 1.0, 'wet': 0.762}
        """
        pair_moments = self._distribution.compute_pair_moments(ParallelExecutor())
        matrix = compute_correlations(pair_moments)
        return pd.DataFrame(matrix, index=self._labels.axis, columns=self._labels.axis, copy=False)

    def relabel(self, variables: Mapping[Any, Any] | None = None, states: Any = None) -> Self:
        """Return a model with the same parameters and new variable names or state labels.

        Parameters
        ----------
        variables : dict, optional
            ``{old name: new name}``. Other variables keep their names.
        states : tuple or dict, optional
            ``(negative state, positive state)`` for all variables, or ``{variable: such a pair}``.

        Returns
        -------
        TreeIsing or TreeMixture
            A model of the same class.

        Examples
        --------
        >>> from pgm_treeising import TreeIsing
        >>> model = TreeIsing({("rain", "wet"): 1.0}, fields={"rain": -0.5}, states=("no", "yes"))
        >>> dict(model.relabel({"wet": "damp"}, states={"rain": ("dry", "pouring")}).states)
        {'rain': ('dry', 'pouring'), 'damp': ('no', 'yes')}
        """
        labels = self._labels.rename_variables(variables or {}, states)
        return self._from_distribution(self._distribution.replace_labels(labels))

    def condition(self, evidence: Evidence | None, virtual_evidence: Any = None) -> Self:
        """Return the posterior distribution given the evidence, as a model.

        Parameters
        ----------
        evidence : dict, Series or None
            ``{variable: state}``. A missing value leaves its variable unobserved.
        virtual_evidence : dict or list, optional
            ``{variable: (likelihood of the negative state, of the positive state)}``,
            ``{variable: {state: likelihood}}``, or a list of single-variable pgmpy factors.

        Returns
        -------
        TreeIsing or TreeMixture
            A model over the same variables, in which each observed state has probability 1.

        Raises
        ------
        ValueError
            If the evidence has probability zero.

        Examples
        --------
        >>> from pgm_treeising import TreeIsing
        >>> model = TreeIsing({("rain", "wet"): 1.0}, fields={"rain": -0.5}, states=("no", "yes"))
        >>> model.condition({"wet": "yes"}).means().round(3).to_dict()
        {'rain': 0.462, 'wet': 1.0}
        """
        posterior = queries.condition(self._distribution, evidence, virtual_evidence)
        return self._from_distribution(posterior)

    def query(
        self,
        variables: Iterable[Hashable],
        evidence: Evidence | None = None,
        virtual_evidence: Any = None,
        joint: bool = True,
        *,
        elimination_order: Any = None,
        show_progress: bool = True,
    ) -> Any:
        """Return the exact posterior distribution of some variables.

        Parameters
        ----------
        variables : iterable
            The query variables. They must not be in ``evidence``.
        evidence : dict or Series, optional
            ``{variable: state}``. A missing value leaves its variable unobserved.
        virtual_evidence : dict or list, optional
            Likelihoods, in one of the forms that `condition` accepts.
        joint : bool, default=True
            Whether to return the joint distribution instead of each variable's marginal.
        elimination_order, show_progress
            Accepted for compatibility with pgmpy. They have no effect.

        Returns
        -------
        DiscreteFactor or dict
            A normalized pgmpy factor, or ``{variable: factor}`` if ``joint`` is false.

        Raises
        ------
        ValueError
            If the evidence has probability zero.
        TooWide
            If the joint table would be too large.

        Examples
        --------
        >>> from pgm_treeising import TreeIsing
        >>> model = TreeIsing({("rain", "wet"): 1.0}, fields={"rain": -0.5}, states=("no", "yes"))
        >>> model.query(["rain"], {"wet": "yes"}).values.round(3)
        array([0.269, 0.731])
        >>> model.query(["rain"], virtual_evidence={"wet": (0.2, 0.8)}).values.round(3)
        array([0.503, 0.497])
        """
        return queries.query(self._distribution, variables, evidence, virtual_evidence, joint)

    def map_query(
        self,
        variables: Iterable[Hashable] | None = None,
        evidence: Evidence | None = None,
        virtual_evidence: Any = None,
        elimination_order: Any = None,
        show_progress: bool = True,
    ) -> dict[Hashable, Any]:
        """Return the most probable joint state of some variables, with the others summed out.

        The result is exact for a tree, and for a mixture with up to 16 query variables. With more,
        a mixture returns a local maximum: no single flip increases the marginal probability.

        Parameters
        ----------
        variables : iterable, optional
            The query variables. By default, all unobserved variables.
        evidence : dict or Series, optional
            ``{variable: state}``. A missing value leaves its variable unobserved.
        virtual_evidence : dict or list, optional
            Likelihoods, in one of the forms that `condition` accepts.
        elimination_order, show_progress
            Accepted for compatibility with pgmpy. They have no effect.

        Returns
        -------
        dict
            ``{variable: state}`` for each query variable.

        Raises
        ------
        ValueError
            If the evidence has probability zero.
        TooWide
            If summing out the other variables of a tree requires too large a table.

        Examples
        --------
        >>> from pgm_treeising import TreeIsing
        >>> model = TreeIsing({("rain", "wet"): 1.0}, fields={"rain": -0.5}, states=("no", "yes"))
        >>> model.map_query(evidence={"wet": "yes"})
        {'rain': 'yes'}
        """
        return queries.find_map_assignment(
            self._distribution, variables, evidence, virtual_evidence
        )

    def information_gain(self, target: Hashable, evidence: Evidence | None = None) -> pd.Series:
        """Return each unobserved variable's mutual information with ``target``, given evidence.

        The first variable is the most informative one to observe next.

        Parameters
        ----------
        target : hashable
            The variable of interest. It must not be in ``evidence``.
        evidence : dict or Series, optional
            ``{variable: state}``. A missing value leaves its variable unobserved.

        Returns
        -------
        pandas.Series
            Mutual information in nats, indexed by variable, in decreasing order.

        Examples
        --------
        >>> from pgm_treeising import TreeIsing
        >>> model = TreeIsing({("a", "b"): 1.0, ("b", "c"): 0.5}, fields={"a": -0.5})
        >>> model.information_gain("a").round(3).to_dict()
        {'b': 0.265, 'c': 0.05}
        """
        return queries.compute_information_gain(self._distribution, target, evidence)

    def posteriors(
        self,
        data: TableLike,
        *,
        leave_out: bool = False,
        n_jobs: int | None = None,
        show_progress: bool = True,
    ) -> Any:
        """Return P(positive state | the row's observed values) for each row and variable.

        Parameters
        ----------
        data : table
            One row of evidence for each sample. Missing values and variables without a column
            are unobserved.
        leave_out : bool, default=False
            Whether to predict each observed value from the other values of its row.
        n_jobs : int, optional
            Number of threads. The result does not depend on it.
        show_progress : bool, default=True
            Whether to show a progress bar during a long computation.

        Returns
        -------
        table
            Probabilities, with the rows of ``data`` and one column for each variable.

        Raises
        ------
        ValueError
            If a row has probability zero.

        Examples
        --------
        >>> import pandas as pd
        >>> from pgm_treeising import TreeIsing
        >>> model = TreeIsing({("rain", "wet"): 1.0}, fields={"rain": -0.5}, states=("no", "yes"))
        >>> model.posteriors(pd.DataFrame({"wet": ["yes", None]})).round(3)
            rain    wet
        0  0.731  1.000
        1  0.269  0.324
        """
        reader = self._create_reader(data)
        executor = ParallelExecutor(n_jobs, show_progress)
        leave_out = validate_bool("leave_out", leave_out)
        return self._distribution.compute_posteriors(reader, executor, leave_out)

    def impute(
        self,
        data: TableLike,
        *,
        draw: bool = False,
        seed: Any = None,
        n_jobs: int | None = None,
        show_progress: bool = True,
    ) -> Any:
        """Return ``data`` with each row's missing values set to their most probable joint state.

        The result is exact for a tree. A mixture returns a local maximum: no flip of one imputed
        value increases the row's probability.

        Parameters
        ----------
        data : table
            One row of evidence for each sample. Missing values and variables without a column
            are unobserved.
        draw : bool, default=False
            Whether to take an exact draw from each row's posterior instead of its mode. Draws
            preserve rates and correlations, whereas modes overrepresent frequent states.
        seed : int or numpy.random.Generator, optional
            The source of randomness for ``draw``.
        n_jobs : int, optional
            Number of threads. The result does not depend on it.
        show_progress : bool, default=True
            Whether to show a progress bar during a long computation.

        Returns
        -------
        table
            The rows of ``data``, in its dtypes, with one complete column for each variable.

        Raises
        ------
        ValueError
            If a row has probability zero.

        Examples
        --------
        >>> import pandas as pd
        >>> from pgm_treeising import TreeIsing
        >>> model = TreeIsing({("rain", "wet"): 1.0}, fields={"rain": -0.5}, states=("no", "yes"))
        >>> model.impute(pd.DataFrame({"wet": ["yes", None]}))
          rain  wet
        0  yes  yes
        1   no   no
        """
        rng = None
        if validate_bool("draw", draw):
            (rng,) = spawn_generators(seed, 1)
        reader = self._create_reader(data)
        executor = ParallelExecutor(n_jobs, show_progress)
        return self._distribution.impute(reader, executor, rng)

    def log_prob(
        self, data: TableLike, *, n_jobs: int | None = None, show_progress: bool = True
    ) -> Any:
        """Return the log-likelihood of each row, with the unobserved variables summed out.

        Parameters
        ----------
        data : table
            One row of evidence for each sample. Missing values and variables without a column
            are unobserved.
        n_jobs : int, optional
            Number of threads. The result does not depend on it.
        show_progress : bool, default=True
            Whether to show a progress bar during a long computation.

        Returns
        -------
        Series or array
            ln P(observed values) for each row, which is −inf for a row of probability zero.

        Examples
        --------
        >>> import pandas as pd
        >>> from pgm_treeising import TreeIsing
        >>> model = TreeIsing({("rain", "wet"): 1.0}, fields={"rain": -0.5}, states=("no", "yes"))
        >>> model.log_prob(pd.DataFrame({"wet": ["yes", None]})).round(3).tolist()
        [-1.127, 0.0]
        """
        reader = self._create_reader(data)
        executor = ParallelExecutor(n_jobs, show_progress)
        log_likelihoods = self._distribution.log_prob(reader, executor)
        return reader.table.wrap_scores(log_likelihoods, "log_prob")

    def bic(
        self,
        data: TableLike,
        *,
        weights: Any = None,
        weight_type: WeightType | None = None,
        n_jobs: int | None = None,
        show_progress: bool = True,
    ) -> float:
        """Return the Bayesian information criterion, −2 ln L + d ln n. Lower is better.

        L is the likelihood of the observed values, and n is the number of rows that have one. The
        number of free parameters d counts each tree's fields and couplings, including those that
        are zero, and all mixture weights but one.

        Parameters
        ----------
        data : table
            The training rows. Missing values and variables without a column are unobserved.
        weights : array-like of shape (row_count,), optional
            A non-negative weight for each row.
        weight_type : {"frequency", "sampling"}, optional
            The meaning of ``weights``. See `moment_match` for how it is inferred by default.
            Sampling weights are scaled to sum to Kish's effective sample size, which is then n.
        n_jobs : int, optional
            Number of threads. The result does not depend on it.
        show_progress : bool, default=True
            Whether to show a progress bar during a long computation.

        Returns
        -------
        float
            The criterion, which is infinite if a row of positive weight has probability zero.

        Raises
        ------
        ValueError
            If no row of positive weight has an observed value.

        Examples
        --------
        >>> from pgm_treeising import TreeIsing
        >>> coupled = TreeIsing({("a", "b"): 1.0})
        >>> independent = TreeIsing({}, fields={"a": 0.0, "b": 0.0})
        >>> rows = coupled.sample(100, seed=0)
        >>> coupled.bic(rows) < independent.bic(rows)
        True
        """
        reader = self._create_reader(data)
        executor = ParallelExecutor(n_jobs, show_progress)
        weighting = WeightArguments(weights, weight_type)
        row_weights, is_frequency = resolve_weights(weighting, reader.table, self.variables)
        samples = reader.read_samples(row_weights, executor).set_weight_type(is_frequency)
        log_likelihoods = self._distribution.log_prob(reader, executor)
        return compute_bic(samples, log_likelihoods, self._count_parameters())

    def sample(
        self,
        n: int,
        *,
        evidence: Evidence | None = None,
        seed: Any = None,
        n_jobs: int | None = None,
        show_progress: bool = True,
    ) -> pd.DataFrame:
        """Draw independent, exact samples from the model or from its posterior given evidence.

        Parameters
        ----------
        n : int
            Number of samples.
        evidence : dict or Series, optional
            ``{variable: state}``. A missing value leaves its variable unobserved.
        seed : int or numpy.random.Generator, optional
            The source of randomness.
        n_jobs : int, optional
            Number of threads. The result does not depend on it.
        show_progress : bool, default=True
            Whether to show a progress bar during a long computation.

        Returns
        -------
        pandas.DataFrame
            ``n`` rows of states, with one column for each variable.

        Raises
        ------
        ValueError
            If the evidence has probability zero.

        Examples
        --------
        >>> from pgm_treeising import TreeIsing
        >>> model = TreeIsing({("rain", "wet"): 1.0}, fields={"rain": -0.5}, states=("no", "yes"))
        >>> model.sample(1000, evidence={"wet": "yes"}, seed=0)["wet"].unique().tolist()
        ['yes']
        """
        posterior = queries.condition(self._distribution, evidence)
        executor = ParallelExecutor(n_jobs, show_progress)
        sample_count = validate_integer("n", n, 0)
        return posterior.sample(sample_count, np.random.default_rng(seed), executor)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Model) and self._build_hash_key() == other._build_hash_key()

    def __hash__(self) -> int:
        return hash(self._build_hash_key())

    def _repr_html_(self) -> str:
        first_rows = self.summary().head(_HTML_ROW_COUNT)
        table = first_rows.to_html(float_format="{:.3f}".format, na_rep="")
        # These classes stop a notebook from rendering text between dollar signs as mathematics.
        return (
            f'<div class="tex2jax_ignore mathjax_ignore"><p>{escape(repr(self))}</p>{table}</div>'
        )

    @cached_property
    def _states(self) -> Mapping[Hashable, States]:
        return FrozenMapping(zip(self.variables, self._labels.states))

    @property
    def _labels(self) -> Labels:
        return self._distribution.labels

    def _create_reader(self, data: TableLike) -> TableReader:
        """Return a reader of ``data``, in which variables without a column are unobserved."""
        return TableReader(open_table(data), self._labels, partial=True)

    def _compute_edge_columns(self) -> dict[str, np.ndarray]:
        """Return the columns of `summary` that describe each variable's edge to its parent."""
        return {}

    def _count_parameters(self) -> int:
        """Return the number of free parameters."""
        raise NotImplementedError

    def _build_document(self) -> Document:
        """Return the values that `save` writes."""
        raise NotImplementedError

    def _build_hash_key(self) -> Hashable:
        """Return the value by which models are compared and hashed."""
        raise NotImplementedError


def compute_bic(samples: Samples, log_likelihoods: np.ndarray, parameter_count: int) -> float:
    """Return −2 ln L + d ln n over the non-empty rows of ``samples``."""
    marginals = samples.count_marginals()
    if not marginals.row_count:
        raise ValueError("data has no row with an observed value and a positive weight.")
    is_counted = samples.is_nonempty
    counts = samples.row_weights[is_counted] / marginals.effective_row_weight
    penalty = parameter_count * np.log(counts.sum())
    return float(penalty - 2 * (counts * log_likelihoods[is_counted]).sum())
