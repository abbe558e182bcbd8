"""The iteration limit that all EM algorithms share."""

import warnings
from pathlib import Path

DEFAULT_MAX_ITER = 1_000


def warn_not_converged(algorithm: str, max_iter: int) -> None:
    """Raise scikit-learn's ``ConvergenceWarning`` at the caller's line."""
    from sklearn.exceptions import ConvergenceWarning  # slow to import

    warnings.warn(
        f"{algorithm} did not converge in max_iter={max_iter:,} iterations, so the estimates may "
        "be inaccurate. The observed values may barely identify some parameter.",
        ConvergenceWarning,
        skip_file_prefixes=(str(Path(__file__).parents[1]),),
    )
