"""Comparison of learners by the predictive accuracy of their models."""

import copy
import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from ..core.inference.sampling import spawn_generators
from ..data import TableLike, TableReader, WeightArguments, WeightType, is_table
from ..distributions import ParametricDistribution
from ..distributions.dispatch import ModelLike, read_model
from ..distributions.empirical import EmpiricalOptions
from ..distributions.marginal import MarginalDistribution
from ..distributions.network import add_unobserved_states
from ..formatting import format_list
from ..labels import Labels, require_distinct
from ..labels.states import find_state_indices
from ..limits import MAX_WORK, TooMuchWork
from ..parallel import ParallelExecutor
from ..validation import validate_integer
from .exact_search import prepare_search, search_exactly
from .splits import TrainTestSplit, sample_split, split_table

Learner = Callable[[TableLike], ModelLike]

_SCORE_COLUMNS = ["local_tv", "log_likelihood", "wrong_edges", "missed_edges", "seconds"]


def compare_learners(
    truth: ModelLike | TableLike,
    learners: Mapping[str, Learner] | Iterable[Learner],
    *,
    sizes: Iterable[int],
    k: int = 2,
    repeats: int = 10,
    seed: Any = None,
    gaps: str | None = None,
    weights: Any = None,
    weight_type: WeightType | None = None,
    max_work: float = MAX_WORK,
    show_progress: bool = True,
) -> pd.DataFrame:
    """Fit each learner to the same training rows at each size, and score the fitted models.

    Parameters
    ----------
    truth : ModelLike or TableLike
        A model is sampled for new rows. A table is shuffled for each repeat, and the rows beyond
        the largest size are held out. Variables may have any number of states.
    learners : dict or list of callables
        Each takes a table and returns a model or a fitted pgmpy network. The keys of a dict, or
        the names of the functions, label the results.
    sizes : list of int
        The numbers of training rows.
    k : int, default=2
        The subset size of the ``local_tv`` score.
    repeats : int, default=10
        The number of independent repetitions at each size.
    seed : int or numpy.random.Generator, optional
        The seed for sampling and shuffling.
    gaps : {None, "unrelated"}, default=None
        The treatment of missing values in the held-out rows, as for `local_tv`.
    weights : array-like, optional
        The weight of each row of the table. The learners receive unweighted rows: with sampling
        weights, each training set is resampled in proportion to them.
    weight_type : {None, "frequency", "sampling"}, default=None
        The meaning of `weights`, as for `moment_match`.
    max_work : float, default=1e11
        The limit on the operation count of each ``local_tv`` score.
    show_progress : bool, default=True
        Whether to show a progress bar during a long computation.

    Returns
    -------
    pandas.DataFrame
        One row for each fit, with these columns:

        - ``learner``, ``size``, ``repeat``: identify the fit.
        - ``local_tv``: L^(k) against the true model or the held-out rows.
        - ``log_likelihood``: the mean over the test rows, with missing values summed out. It is
          −inf if the model gives a row probability 0, as it does for a state that it lacks.
        - ``wrong_edges``, ``missed_edges``: the numbers of false positive and false negative
          edges, if both the truth and the fitted model have a graph.
        - ``seconds``: the duration of the fit.
        - ``error``: the exception, if fitting or scoring failed.

        ``attrs["k"]`` holds `k`, which `plot.learning_curves` shows on its axis.

    Examples
    --------
    >>> from pgm_treeising import TreeIsing, chow_liu, compare_learners
    >>> truth = TreeIsing({("a", "b"): 1.0, ("b", "c"): 0.5})
    >>> results = compare_learners(truth, [chow_liu], sizes=[100, 10_000], seed=0)
    >>> results.groupby("size")["local_tv"].median().is_monotonic_decreasing
    True
    """
    k = validate_integer("k", k, 1)
    repeats = validate_integer("repeats", repeats, 1)
    sizes = [validate_integer("each entry of sizes", size, 1) for size in _convert_to_list(sizes)]
    named_learners = _read_learners(learners)
    if not sizes:
        raise ValueError("sizes must contain at least one training size.")
    if not named_learners:
        raise ValueError("learners must contain at least one learner.")
    options = EmpiricalOptions.from_arguments(gaps, WeightArguments(weights, weight_type))
    if is_table(truth):
        create_split = partial(split_table, truth, options, sizes)
    else:
        if weights is not None:
            raise ValueError("weights apply to the rows of a table, but truth is a model.")
        true_model = read_model(truth)
        prepare_search(true_model, true_model, k, max_work)  # raises TooMuchWork before sampling
        create_split = partial(sample_split, true_model, sizes)

    def generate_records() -> Iterator[dict[str, Any]]:
        for repeat, rng in enumerate(spawn_generators(seed, repeats)):
            split = create_split(rng)
            for size, training_table in zip(sizes, split.training_tables):
                for name, learner in named_learners.items():
                    scores = _fit_and_score(learner, training_table, split, k, max_work)
                    yield {"learner": name, "size": size, "repeat": repeat, **scores}

    fit_count = repeats * len(sizes) * len(named_learners)
    records = ParallelExecutor(1, show_progress).track_progress(generate_records(), fit_count)
    results = pd.DataFrame(records, columns=["learner", "size", "repeat", *_SCORE_COLUMNS, "error"])
    results.attrs["k"] = k
    return results.astype(dict.fromkeys(_SCORE_COLUMNS, float) | {"error": "string"})


def _convert_to_list(items: object) -> list[Any]:
    """Return the elements of an iterable, or a single value in a list."""
    return list(items) if isinstance(items, Iterable) else [items]


def _read_learners(learners: Mapping[str, Learner] | Iterable[Learner]) -> dict[str, Learner]:
    """Return {name: learner}, after checking for distinct names and callable learners."""
    if isinstance(learners, Mapping):
        names = list(learners)
        functions = list(learners.values())
    else:
        functions = _convert_to_list(learners)
        names = [getattr(learner, "__name__", repr(learner)) for learner in functions]
    require_distinct(names, "learner")
    for name, learner in zip(names, functions):
        if not callable(learner):
            raise TypeError(f"learner {name!r} must be a function of a table, not {learner!r}.")
    return dict(zip(names, functions))


def _fit_and_score(
    learner: Learner, training_table: TableLike, split: TrainTestSplit, k: int, max_work: float
) -> dict[str, Any]:
    """Return the scores of one fit. Any exception but `TooMuchWork` is recorded under "error"."""
    scores: dict[str, Any] = {}
    try:
        table_copy = copy.deepcopy(training_table)  # a learner may modify its input
        start_time = time.perf_counter()
        fitted_model = learner(table_copy)
        scores["seconds"] = time.perf_counter() - start_time
        scores |= _score_model(read_model(fitted_model), split, k, max_work)
    except TooMuchWork:
        raise
    except Exception as error:
        scores["error"] = f"{type(error).__name__}: {error}"
    return scores


def _score_model(
    model: ParametricDistribution, split: TrainTestSplit, k: int, max_work: float
) -> dict[str, float]:
    """Return L^(k), the mean test log-likelihood and, if both have a graph, the edge errors."""
    test_labels = split.test_reader.labels
    dropped_variables = [
        name for name in test_labels.variables if name not in model.labels.variable_indices
    ]
    if dropped_variables:
        raise ValueError(f"the learner dropped {format_list(dropped_variables)}.")

    # The test rows may have states that the training rows lack.
    model = copy.copy(model)
    model.labels = model.labels.complete_states(test_labels)
    _validate_nested_states(model.labels, test_labels)
    model = add_unobserved_states(model, test_labels)
    split = split.include_declared_states(model.labels)
    test_labels = split.test_reader.labels

    executor = ParallelExecutor(None, show_progress=False)
    has_latent_variables = len(model.labels) > len(test_labels)
    if has_latent_variables:
        observed_marginal = MarginalDistribution(model, test_labels)
        reader = TableReader(split.test_reader.table, model.labels, partial=True)
        log_likelihoods = model.log_prob(reader, executor)
    else:
        observed_marginal = aligned_model = model.align_labels(test_labels)
        log_likelihoods = aligned_model.log_prob(split.test_reader, executor)
    row_weights = getattr(split.reference, "weights", None)
    scores = {
        "local_tv": search_exactly(
            split.reference, observed_marginal, k, max_work, executor
        ).distance,
        "log_likelihood": float(np.average(log_likelihoods, weights=row_weights)),
    }
    learned_edges = observed_marginal.get_skeleton()
    true_edges = split.reference.get_skeleton()
    if learned_edges is not None and true_edges is not None:
        scores["wrong_edges"] = len(learned_edges - true_edges)
        scores["missed_edges"] = len(true_edges - learned_edges)
    return scores


def _validate_nested_states(model_labels: Labels, test_labels: Labels) -> None:
    """Raise a ValueError if a variable has a state on each side that the other side lacks."""
    for name, test_states in zip(test_labels.variables, test_labels.states):
        model_states = model_labels.states[model_labels.variable_indices[name]]
        fewer_states, more_states = sorted((model_states, test_states), key=len)
        if None in find_state_indices(fewer_states, more_states):
            raise ValueError(
                f"the fitted model and the truth have different states: {name!r} has "
                f"{model_states!r} and {test_states!r}."
            )
