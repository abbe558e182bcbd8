"""`LocalTV`."""

from examples import build_abc_model, build_abc_network
from pgm_treeising import local_tv
from pgm_treeising_adapters.pgmpy import LocalTV


def test_evaluate_on_networks_returns_value_of_local_tv():
    network = build_abc_network()
    estimate = build_abc_model().at_temperature(2).to_bayesian_network()
    expected = local_tv(build_abc_model(), estimate, 3).value
    assert LocalTV(k=3)(network, estimate) == expected
    assert LocalTV(3).evaluate(true_causal_graph=network, est_causal_graph=estimate) == expected


def test_get_tag_reports_that_lower_is_better():
    assert LocalTV().get_tag("lower_is_better")
