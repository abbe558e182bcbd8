"""The local total variation distance as a pgmpy metric."""

from typing import Any

from pgmpy import config
from pgmpy.models import DiscreteBayesianNetwork, DiscreteMarkovNetwork

from pgm_treeising import local_tv

try:
    from pgmpy.metrics._base import BaseSupervisedMetric
except ImportError:  # the base class is private in pgmpy 1.1.2
    from pgmpy.metrics._base import _BaseSupervisedMetric as BaseSupervisedMetric


class LocalTV(BaseSupervisedMetric):
    """`pgm_treeising.local_tv` as a pgmpy metric. Both networks must have parameters.

    Parameters
    ----------
    k : int, default=2
        The number of variables in the marginals that are compared.

    Examples
    --------
    >>> from pgm_treeising import TreeIsing
    >>> from pgm_treeising_adapters.pgmpy import LocalTV
    >>> network = TreeIsing({("rain", "wet"): 1.0, ("wet", "slip"): 0.5}).to_bayesian_network()
    >>> LocalTV(k=3)(network, network)
    0.0
    """

    _tags = {  # noqa: RUF012
        "name": "local_tv",
        "requires_true_graph": True,
        "requires_data": False,
        "lower_is_better": True,
        "is_symmetric": True,
        "supported_graph_types": [DiscreteBayesianNetwork, DiscreteMarkovNetwork],
        "output_type": "scalar",
    }

    def __init__(self, k: int = 2) -> None:
        self.k = k
        super().__init__()

    def evaluate(self, true_causal_graph: Any, est_causal_graph: Any, **options: Any) -> float:
        """Return the largest total variation distance between marginals over ``k`` variables.

        Parameters
        ----------
        true_causal_graph, est_causal_graph : DiscreteBayesianNetwork or DiscreteMarkovNetwork
            The networks to compare, over the same variables.
        **options
            Passed to `pgm_treeising.local_tv`.

        Returns
        -------
        float
            A distance in [0, 1]. Lower is better.

        Examples
        --------
        >>> from pgm_treeising import TreeIsing
        >>> from pgm_treeising_adapters.pgmpy import LocalTV
        >>> strong = TreeIsing.from_correlations({("rain", "wet"): 0.8}).to_bayesian_network()
        >>> weak = TreeIsing.from_correlations({("rain", "wet"): 0.6}).to_bayesian_network()
        >>> round(LocalTV().evaluate(strong, weak), 3)
        0.1
        """
        options.setdefault("show_progress", config.SHOW_PROGRESS)
        return local_tv(true_causal_graph, est_causal_graph, self.k, **options).value
