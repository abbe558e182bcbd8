"""Minimax lower bounds on the sample size by Fano's inequality, and model families that give them.

Each family is a list of zero-field chains on the variables 0 … p−1. The paper's lower bound has two
factors, ln p and k, with one family for each. Its family for ln p proves that factor. Its family
for k does not, and `packing_chains` replaces it.
"""

import math
from collections.abc import Iterable, Sequence
from itertools import combinations
from typing import Any, NamedTuple

import numpy as np

from ..compare.divergences import compute_kl
from ..compare.exact_search import search_exactly, select_search
from ..core.forest import build_forest_from_parents
from ..core.tree import build_tree_from_parameters
from ..distributions import Distribution, ModelLike, read_model
from ..formatting import format_magnitude
from ..labels import Labels
from ..limits import MAX_FAMILY, MAX_FAMILY_TABLES, MAX_WORK, TooWide, validate_operation_count
from ..model import TreeIsing, wrap_tree
from ..model.parameters import SPIN_STATES
from ..parallel import ParallelExecutor
from ..validation import validate_integer, validate_range
from .uniform import build_uniform_distribution

__all__ = [
    "FanoBound",
    "lower_bound",
    "packing_chains",
    "single_edge_chains",
    "two_point_chains",
    "weak_edge_chains",
]

_MIN_DEFAULT_PACKING_SIZE = 16  # e^(m/8) alone gives very few models for short codes
_MAX_EXP_ARGUMENT = 700  # math.exp overflows above 709
_MAX_ENUMERATED_CODE_LENGTH = 16  # up to this length, all 2^m codewords are candidates
_CANDIDATES_PER_CODEWORD = 20  # for longer codes, in which most random candidates are accepted
_MIN_SEPARATION = 1e-15  # a smaller distance is rounding error between equal models
_PAIR_OVERHEAD_COST = 400_000  # operations to compare two models, in addition to the search
_KL_COST_PER_VARIABLE = 500  # operations for both KL divergences of a pair


class FanoBound(NamedTuple):
    """The result of `lower_bound`.

    Parameters
    ----------
    separation : float
        The minimum L^(k) between two of the models.
    samples : float
        A lower bound on the number of rows needed for an error below ``separation / 2``.

    Examples
    --------
    >>> from pgm_treeising import fano
    >>> fano.lower_bound(fano.single_edge_chains(8, 0.05), delta=0.25)
    FanoBound(separation=0..., samples=46.46...)
    """

    separation: float
    samples: float


def weak_edge_chains(p: int, eta: float) -> list[TreeIsing]:
    """Return the paper's family for k < ln p, as printed.

    The first model has correlation η on every edge. Each other model has η on one edge and 2η on
    the rest. The models are about η/2 apart, so the family at 4η forces an error of η. That proves
    the factor ln p.

    Parameters
    ----------
    p : int
        The number of variables, at least 2.
    eta : float
        The scale η, in (0, 1/2).

    Returns
    -------
    list of TreeIsing
        The p models.

    Examples
    --------
    >>> from pgm_treeising import fano
    >>> round(fano.lower_bound(fano.weak_edge_chains(p=8, eta=0.05)).separation, 6)
    0.025
    """
    p = validate_integer("p", p, 2)
    eta = validate_range("eta", eta, 0, 1 / 2)
    _validate_family_size(model_count=p, variable_count=p)
    multipliers = np.vstack([np.ones(p - 1), 2 - np.eye(p - 1)])
    return _build_chains(eta * multipliers)


def two_point_chains(p: int, k: int, eta: float) -> list[TreeIsing]:
    """Return the paper's family for k ≥ ln p, as printed.

    One model has correlation η/k on the first k + 1 edges and 0 on the rest. The other has 0 on
    every edge. They are less than η apart, and two models cannot prove the factor k. See
    `packing_chains`.

    Parameters
    ----------
    p : int
        The number of variables, at least k + 2.
    k : int
        The subset size.
    eta : float
        The scale η, in (0, 1).

    Returns
    -------
    list of TreeIsing
        The two models.

    Examples
    --------
    >>> from pgm_treeising import fano
    >>> round(fano.lower_bound(fano.two_point_chains(p=12, k=4, eta=0.1), k=4).separation, 4)
    0.0187
    """
    k = validate_integer("k", k, 1)
    eta = validate_range("eta", eta, 0, 1)
    p = validate_integer("p", p, k + 2)
    _validate_family_size(model_count=2, variable_count=p)
    is_leading_edge = np.arange(p - 1) <= k
    return _build_chains(np.outer([eta / k, 0], is_leading_edge))


def single_edge_chains(p: int, eta: float) -> list[TreeIsing]:
    """Return a simpler family for the factor ln p.

    Each model has correlation 4η on one edge and 0 on the rest. The models are 2η apart.

    Parameters
    ----------
    p : int
        The number of variables, at least 3.
    eta : float
        The scale η, in (0, 1/4).

    Returns
    -------
    list of TreeIsing
        The p − 1 models.

    Examples
    --------
    >>> from pgm_treeising import fano
    >>> round(fano.lower_bound(fano.single_edge_chains(p=8, eta=0.05)).separation, 6)
    0.1
    """
    p = validate_integer("p", p, 3)
    eta = validate_range("eta", eta, 0, 1 / 4)
    _validate_family_size(model_count=p - 1, variable_count=p)
    return _build_chains(4 * eta * np.eye(p - 1))


def packing_chains(
    p: int, k: int, eta: float, *, size: int | None = None, seed: Any = None
) -> list[TreeIsing]:
    """Return the corrected family for the factor k.

    The first m = k − 1 edges have correlation ±6η/√m and the rest 0. Any two models differ in at
    least a quarter of those signs. In every case that we computed they are then at least 2η apart
    in L^(k), and `lower_bound` reports the exact separation. Up to k = 17, the signs are the
    lexicographic code with the largest Hamming distance that has enough codewords.

    The bound grows as the logarithm of the number of models. The default number is constant up to
    k = 23, so the factor k appears only beyond that.

    Parameters
    ----------
    p : int
        The number of variables, at least k.
    k : int
        The subset size, at least 2.
    eta : float
        The scale η, in (0, 1/6).
    size : int, optional
        The number of models. The default is e^(m/8), or up to 16 if that is more.
    seed : int or numpy.random.Generator, optional
        The seed for the random choice of signs.

    Returns
    -------
    list of TreeIsing
        The models.

    Raises
    ------
    ValueError
        If the greedy search finds fewer than `size` sign patterns.

    Examples
    --------
    >>> from pgm_treeising import fano
    >>> family = fano.packing_chains(p=9, k=9, eta=0.05, seed=0)
    >>> fano.lower_bound(family, k=9).separation >= 0.1
    True
    """
    k = validate_integer("k", k, 2)
    eta = validate_range("eta", eta, 0, 1 / 6)
    p = validate_integer("p", p, k)
    code_length = k - 1
    if size is None:
        gilbert_varshamov_size = math.ceil(math.exp(min(code_length / 8, _MAX_EXP_ARGUMENT)))
        model_count = max(_MIN_DEFAULT_PACKING_SIZE, gilbert_varshamov_size)
    else:
        model_count = validate_integer("size", size, 2)
    _validate_family_size(model_count=model_count, variable_count=p)
    min_distance = math.ceil(code_length / 4)
    rng = np.random.default_rng(seed)
    if code_length <= _MAX_ENUMERATED_CODE_LENGTH:
        codewords = _build_max_distance_code(code_length, min_distance, model_count, rng)
    else:
        codewords = _build_random_code(code_length, min_distance, model_count, rng)
    if size is not None and len(codewords) < size:
        raise ValueError(
            f"size must lie in [2, {len(codewords)}], not {size}: the search found no more "
            f"codewords of length {code_length} with minimum Hamming distance {min_distance}."
        )
    correlations = 6 * eta / math.sqrt(code_length) * codewords
    return _build_chains(np.pad(correlations, [(0, 0), (0, p - k)]))


def lower_bound(
    models: Iterable[ModelLike],
    k: int = 2,
    *,
    delta: float = 0.05,
    max_work: float = MAX_WORK,
    show_progress: bool = True,
) -> FanoBound:
    """Return a lower bound on the rows that any method needs to learn each of `models`.

    By Fano's inequality, with fewer than ``samples`` rows any method has an L^(k) error of at least
    ``separation / 2`` on one of the models, with probability above `delta`. Both values are
    computed exactly from the models.

    Parameters
    ----------
    models : iterable of ModelLike
        At least two models on the same variables.
    k : int, default=2
        The subset size. A value above the number of variables selects all of them.
    delta : float, default=0.05
        The allowed probability of failure.
    max_work : float, default=1e11
        The limit on the estimated operation count, for all pairs of models together.
    show_progress : bool, default=True
        Whether to show a progress bar during a long computation.

    Returns
    -------
    FanoBound
        The separation and the sample size. Both are 0 if two models are equal in L^(k).

    Examples
    --------
    >>> from pgm_treeising import fano
    >>> round(fano.lower_bound(fano.single_edge_chains(8, 0.05), delta=0.25).samples, 3)
    46.467
    """
    k = validate_integer("k", k, 1)
    delta = validate_range("delta", delta, 0, 1)
    family = [read_model(model) for model in models]
    model_count = validate_integer("the number of models", len(family), 2)
    labels = family[0].labels
    family = [model.align_labels(labels) for model in family]
    pair_count = math.comb(model_count, 2)
    search_cost = select_search(family[0], family[1], min(k, len(labels))).operation_count
    pair_cost = search_cost + _PAIR_OVERHEAD_COST + _KL_COST_PER_VARIABLE * len(labels)
    validate_operation_count(
        pair_count * pair_cost,
        max_work,
        f"comparing {model_count:,} models in pairs",
        "Use fewer models, lower k, or raise max_work.",
    )
    executor = ParallelExecutor(None, show_progress)
    separation = 1.0
    pairwise_kls = []
    for p, q in executor.track_progress(combinations(family, 2), pair_count):
        separation = min(separation, search_exactly(p, q, k, max_work, executor).distance)
        pairwise_kls += [compute_kl(p, q), compute_kl(q, p)]
    if separation < _MIN_SEPARATION:
        return FanoBound(separation=0.0, samples=0.0)
    return FanoBound(separation, _compute_min_sample_count(family, pairwise_kls, delta))


def _compute_min_sample_count(
    family: Sequence[Distribution], pairwise_kls: list[float], delta: float
) -> float:
    """Return a lower bound on the rows needed to identify a model with error probability `delta`.

    `pairwise_kls` holds the KL divergence of each ordered pair of distinct models.
    """
    model_count = len(family)
    uniform = build_uniform_distribution(family[0].labels)
    # Both are upper bounds on the mutual information between the model and one row.
    mean_kl_to_uniform = sum(compute_kl(model, uniform) for model in family) / model_count
    mean_pairwise_kl = sum(pairwise_kls) / model_count**2
    information_per_row = min(mean_kl_to_uniform, mean_pairwise_kl)
    sample_count = 0.0
    if delta < 1 - 1 / model_count:  # otherwise a random guess suffices
        error_entropy = -delta * math.log(delta) - (1 - delta) * math.log1p(-delta)
        required_information = (
            math.log(model_count) - error_entropy - delta * math.log(model_count - 1)
        )
        sample_count = required_information / information_per_row
    if model_count == 2 and delta < 1 / 2:
        # Data processing: n · KL is at least the binary KL divergence of 1 − delta from delta.
        binary_kl = (1 - 2 * delta) * math.log((1 - delta) / delta)
        sample_count = max(sample_count, binary_kl / min(pairwise_kls))
    return sample_count


def _build_chains(correlations: np.ndarray) -> list[TreeIsing]:
    """Return a zero-field chain for each row of `correlations`: (model_count, edge_count)."""
    variable_count = correlations.shape[1] + 1
    labels = Labels(range(variable_count), [SPIN_STATES] * variable_count)
    chain = build_forest_from_parents(np.arange(variable_count) - 1)
    models = []
    for edge_correlations in correlations:
        couplings = np.arctanh(edge_correlations)
        fields = np.zeros(variable_count)
        models.append(wrap_tree(labels, build_tree_from_parameters(chain, couplings, fields)))
    return models


def _validate_family_size(model_count: int, variable_count: int) -> None:
    """Raise `TooWide` if the family exceeds the memory limits."""
    if model_count > MAX_FAMILY or model_count * variable_count > MAX_FAMILY_TABLES:
        raise TooWide(
            f"a family of {format_magnitude(model_count)} models on {variable_count:,} variables "
            f"is too large to list: the limits are {MAX_FAMILY:,} models and "
            f"{MAX_FAMILY_TABLES:,} for models × variables. Lower p, or pass size to "
            "packing_chains."
        )


def _build_max_distance_code(
    code_length: int, min_distance: int, max_size: int, rng: np.random.Generator
) -> np.ndarray:
    """Return up to `max_size` rows of ±1 from a lexicographic code, with random column signs.

    The Hamming distance is the largest that gives `max_size` rows, and at least `min_distance`.
    """
    for distance in range(code_length, min_distance - 1, -1):
        bit_masks = _build_lexicographic_code(code_length, distance, max_size)
        if len(bit_masks) == max_size:
            break
    bits = bit_masks[:, None] >> np.arange(code_length) & 1
    column_signs = rng.choice([-1.0, 1.0], code_length)
    return (2 * bits - 1) * column_signs


def _build_lexicographic_code(code_length: int, min_distance: int, max_size: int) -> np.ndarray:
    """Return up to `max_size` bit masks, each the smallest `min_distance` from all earlier ones."""
    candidates = np.arange(2**code_length)
    bit_masks: list[int] = []
    while len(candidates) and len(bit_masks) < max_size:
        bit_masks.append(candidates[0])
        distances = np.bitwise_count(candidates ^ candidates[0])
        candidates = candidates[distances >= min_distance]
    return np.array(bit_masks)


def _build_random_code(
    code_length: int, min_distance: int, max_size: int, rng: np.random.Generator
) -> np.ndarray:
    """Return up to `max_size` rows of ±1, with Hamming distances of at least `min_distance`."""
    max_inner_product = code_length - 2 * min_distance
    codewords = np.empty((max_size, code_length), np.float32)
    codeword_count = 0
    for _ in range(_CANDIDATES_PER_CODEWORD * max_size):
        candidate = 2 * rng.integers(2, size=code_length).astype(np.float32) - 1
        if (codewords[:codeword_count] @ candidate <= max_inner_product).all():
            codewords[codeword_count] = candidate
            codeword_count += 1
        if codeword_count == max_size:
            break
    return codewords[:codeword_count].astype(float)
