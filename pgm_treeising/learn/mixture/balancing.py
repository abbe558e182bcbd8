"""A warm start for stochastic EM when values are missing at random, but not completely.

If the fraction f of a stratum is missing, an iteration of EM removes only 1 − f of the bias there.
The likelihood also gives the stratum's few observed rows too little weight to make a finite mixture
fit them. Inverse probability weights remedy both.
"""

from collections.abc import Iterator

import numpy as np

from ...core import Forest
from ...core.bit_planes import unpack_bits
from ...data import Samples
from ...parallel import ParallelExecutor
from ..convergence import DEFAULT_MAX_ITER
from ..missing.mcar import diagnose_samples
from .resampling import draw_systematic_sample
from .stochastic_em import StochasticEM


def create_stochastic_em(
    samples: Samples,
    forest: Forest | None,
    is_mcar: bool,
    rng: np.random.Generator,
    executor: ParallelExecutor,
    min_iter: int = 0,
    max_iter: int = DEFAULT_MAX_ITER,
) -> StochasticEM:
    """Return EM for unweighted ``samples``. Unless ``is_mcar``, it starts on reweighted rows."""
    encoding = samples.encoding
    strata = {} if is_mcar else diagnose_samples(samples, executor).strata
    if not strata:
        return StochasticEM(samples.bits, encoding, forest, executor, min_iter, max_iter)
    weights, warm_min_iter = _compute_balancing_weights(samples, strata)
    indices = draw_systematic_sample(samples.replace_weights(weights), len(samples), rng)
    balanced_bits = samples.select_rows(indices).bits
    warm_start = StochasticEM(
        balanced_bits, encoding, forest, executor, max(min_iter, warm_min_iter), max_iter
    )
    return StochasticEM(
        samples.bits, encoding, forest, executor, max_iter=max_iter, warm_start=warm_start
    )


def _compute_balancing_weights(
    samples: Samples, strata: dict[int, np.ndarray]
) -> tuple[np.ndarray, int]:
    """Return a weight for each row, and the number of iterations that EM needs under them.

    A weight is the mean of 1 and the row's average inverse probability weight over the variables in
    ``strata``, so each stratum keeps its total. With n observed values in a stratum, and the
    weighted fraction f missing, ln n / (1 − f) iterations leave 1/n of the initial bias.
    """
    observed_mask = samples.bits.observed_mask
    row_count = len(samples)

    def iter_strata() -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Yield the masks of a stratum and of its observed rows, if it has any."""
        for variable, masks in strata.items():
            for mask in masks:
                if (observed_rows := mask & observed_mask[variable]).any():
                    yield unpack_bits(mask, row_count), unpack_bits(observed_rows, row_count)

    deviations = np.zeros(row_count)
    for is_member, is_observed in iter_strata():
        deviations += is_observed * (is_member.sum() / is_observed.sum()) - is_member
    weights = 1 + deviations / (2 * len(strata))
    iteration_counts = [
        np.log(is_observed.sum()) * weights[is_member].sum() / weights[is_observed].sum()
        for is_member, is_observed in iter_strata()
    ]
    return weights, round(max(iteration_counts, default=0))
