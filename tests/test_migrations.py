"""Pickles are stored data: those of each release load, and give the results that they gave.

A file in tests/files is named for the release that wrote it. The counts, and the estimators of
release 0.2, were fitted on training.csv. Expected numbers are the outputs of those releases.
The files named *-categorical have the first format of `CategoricalMixture`.
"""

import pickle
import pickletools

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from pgmpy.models import DiscreteBayesianNetwork

import pgm_treeising as pt
from examples import ROOT, run_python
from pgm_treeising import PairCounts, TreeIsing, TreeMixture, chow_liu, migrations, moment_match

FILES = ROOT / "tests" / "files"
TRAINING = pd.read_csv(FILES / "training.csv")
TRAINING_WEIGHTS = np.arange(80) % 3 + 0.5
EDGES = [("rain", "wet"), ("wet", "slip")]
ROWS_0_1 = pd.DataFrame(
    {"rain": ["no", "yes", None], "wet": [0, 1, 0], "slip": [True, False, False]}
)
ROWS_0_2 = pd.DataFrame(
    {"rain": ["no", "yes", None], "wet": ["no", "yes", "yes"], "slip": [1, 0, np.nan]}
)

pytestmark = pytest.mark.filterwarnings("ignore:Trying to unpickle estimator")
any_release = pytest.mark.parametrize("release", ["0.1.0", "0.2.0"])


def fit_mle(data):
    """Fit without the sample of rows, which old counts lack and only the default method uses."""
    return chow_liu(data, smoothing=0)


def load_pickle(name):
    return pickle.loads((FILES / f"{name}.pickle").read_bytes())


def assert_same_model(actual, expected):
    assert dict(actual.states) == dict(expected.states)
    assert dict(actual.couplings) == pytest.approx(dict(expected.couplings), abs=1e-9)
    assert dict(actual.fields) == pytest.approx(dict(expected.fields), abs=1e-9)


@pytest.mark.parametrize("path", sorted(FILES.glob("*.pickle")), ids=lambda path: path.stem)
def test_loads_returns_object_that_pickles_without_legacy_names(path):
    loaded = load_pickle(path.stem)
    data = pickle.dumps(loaded)
    assert type(pickle.loads(data)) is type(loaded)
    assert b"migrations" not in data


def test_loads_resolves_removed_module_before_package_is_imported():
    path = FILES / "pair-counts-0.1.0.pickle"
    output = run_python(f"import pickle; print(pickle.load(open({str(path)!r}, 'rb')))")
    assert output.strip() == "<PairCounts of 80 rows over 3 variables>"


def test_register_legacy_names_shadows_no_source_file():
    for legacy_name in migrations._LEGACY_NAMES:
        module_path = legacy_name.split(":")[0]
        module = __import__(f"pgm_treeising.{module_path}", fromlist=["__name__"])
        path = ROOT.joinpath("pgm_treeising", *module_path.split("."))
        has_source = path.with_suffix(".py").exists() or (path / "__init__.py").exists()
        assert hasattr(module, "__file__") == has_source, legacy_name


@any_release
def test_old_model_equals_saved_json(release):
    assert load_pickle(f"model-{release}") == TreeIsing.load(FILES / "version1.json")


def test_old_mixture_equals_saved_json():
    assert load_pickle("mixture-0.2.0") == TreeMixture.load(FILES / "version2.json")


def test_new_model_pickle_names_one_function_and_holds_plain_values():
    model = load_pickle("model-0.1.0")
    data = pickle.dumps(model, protocol=2)
    names = {text for opcode, text, _ in pickletools.genops(data) if opcode.name == "GLOBAL"}
    assert names == {"pgm_treeising.model restore"}
    assert pickle.loads(data) == model
    assert pickle.loads(data).edges == model.edges


@any_release
def test_old_results_keep_types_and_fields(release):
    variables = ("rain", "wet")
    expected_results = [
        pt.LocalDistance(value=0.25, variables=variables),
        pt.LocalBounds(lower=0.125, upper=0.25, variables=variables),
        pt.Certificate(lower=0.125, upper=0.5, observed=0.25, variables=variables),
        pt.FitResult(statistic=2.5, pvalue=0.5, variables=variables, observed=0.25, expected=0.125),
        pt.fano.FanoBound(separation=0.25, samples=100.0),
    ]
    if release == "0.2.0":
        expected_results += [
            pt.PosteriorInterval(lower=0.125, upper=0.5, share=0.25, rows=40),
            pt.TwoSampleResult(
                pvalue=0.5, variables=variables, event="both plus", shares=(0.25, 0.125)
            ),
        ]
    results = load_pickle(f"results-{release}")
    for expected in expected_results:
        actual = results[type(expected).__name__]
        assert type(actual) is type(expected)
        assert actual == expected


@any_release
@pytest.mark.parametrize("error_type", [pt.TooMuchWork, pt.TooWide])
def test_old_exception_keeps_type_and_message(release, error_type):
    error = load_pickle(f"results-{release}")[error_type.__name__]
    assert type(error) is error_type
    assert str(error) == "message"


@any_release
def test_old_parameter_mappings_keep_values(release):
    results = load_pickle(f"results-{release}")
    assert dict(results["couplings"]) == pytest.approx(dict(zip(EDGES, [1.0, 0.5])))
    assert results["couplings"]["wet", "rain"] == pytest.approx(1.0)
    assert dict(results["fields"]) == pytest.approx({"rain": -0.5, "wet": 0, "slip": 0})
    assert results["states"] == {"rain": ("no", "yes"), "wet": ("no", "yes"), "slip": (0, 1)}


def test_old_certificate_keeps_bounds():
    certificate = load_pickle("certificate-0.2.0")
    assert (certificate.lower, certificate.upper) == (0.0, 0.26181903199685863)
    assert (certificate.observed, certificate.variables) == (0.05667576054009485, ("rain", "slip"))


@pytest.mark.parametrize("name", ["pair-counts-0.1.0", "pair-counts-0.2.0", "pair-counts-format-1"])
def test_old_counts_fit_and_add_as_new_counts_do(name):
    counts = load_pickle(name)
    assert type(counts) is PairCounts
    assert (counts.variables, counts.total) == (("rain", "wet", "slip"), 80)
    assert fit_mle(counts) == fit_mle(TRAINING)
    new_rows = TRAINING.iloc[:30, ::-1]
    assert fit_mle(counts + PairCounts(new_rows)) == fit_mle(pd.concat([TRAINING, new_rows]))
    assert fit_mle(PairCounts(new_rows) + counts) == fit_mle(pd.concat([new_rows, TRAINING]))


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("pair-counts-0.1.0", [0.8119725131523415, 0.6737775384887679]),
        ("pair-counts-tree-0.1.0", [0.7346206437050815, 0.796004317990965]),
        ("pair-counts-0.2.0", [0.8119725131816131, 0.6737775385188627]),
        ("pair-counts-tree-0.2.0", [0.7346206437150025, 0.7960043180046215]),
    ],
)
def test_old_counts_give_couplings_of_their_release(name, expected):
    model = moment_match(load_pickle(name), EDGES)
    assert [model.couplings[edge] for edge in EDGES] == pytest.approx(expected, abs=1e-6)


@any_release
def test_old_weighted_tree_counts_fit_and_add_as_new_counts_do(release):
    old = load_pickle(f"pair-counts-tree-{release}")
    new = PairCounts(TRAINING, tree=EDGES, weights=TRAINING_WEIGHTS)
    assert old.total == new.total
    expected = moment_match(new + new, EDGES, smoothing=0)
    for counts in (old + new, new + old):
        assert_same_model(moment_match(counts, EDGES, smoothing=0), expected)
    with pytest.raises(ValueError, match="some are fractional"):
        moment_match(old, EDGES, weight_type="frequency")
    with pytest.raises(ValueError, match="different trees"):
        old + PairCounts(TRAINING)


@any_release
def test_old_chunk_with_unobserved_state_is_completed_by_new_counts(release):
    old = load_pickle(f"pair-counts-chunk-{release}")
    with pytest.raises(ValueError, match="'wet' holds only 'dry', so its other state is unknown"):
        chow_liu(old)
    old_rows = TRAINING[TRAINING["rain"] == "no"].assign(wet="dry")
    new_rows = TRAINING.assign(wet=TRAINING["wet"].map({"no": "dry", "yes": "damp"}))
    expected = fit_mle(pd.concat([old_rows] * 3 + [new_rows]))  # the old rows have weight 3
    assert_same_model(fit_mle(old + PairCounts(new_rows)), expected)


@any_release
def test_old_counts_follow_current_order_of_numbered_labels(release):
    rain = TRAINING["rain"].map({"no": "2. No", "yes": "1. Yes"})  # both releases sorted these
    wet = pd.Categorical(TRAINING["wet"].map({"no": "low", "yes": "high"}), ["low", "high"])
    rows = TRAINING.assign(rain=rain, wet=wet)
    counts = load_pickle(f"pair-counts-numbered-{release}")
    assert fit_mle(counts) == fit_mle(rows)
    assert fit_mle(counts + PairCounts(rows)) == fit_mle(pd.concat([rows, rows]))


def test_density_of_0_1_keeps_scores_and_can_be_refitted():
    density = load_pickle("density-0.1.0")
    expected = [-2.2760428425668726, -2.0609314629528037, -0.9416728235615364]
    assert density.score_samples(ROWS_0_1) == pytest.approx(expected, rel=1e-12)
    assert density.fit(ROWS_0_1[:2]).model_.variables == ("rain", "wet", "slip")


def test_imputer_of_0_1_keeps_imputations_and_parameters():
    imputer = load_pickle("imputer-0.1.0")
    assert imputer.transform(ROWS_0_1)[2].tolist() == ["no", 0, False]
    assert imputer.model_.couplings["rain", "wet"] == pytest.approx(0.8801152006222432)
    assert imputer.get_params()["smoothing"] == 1.0


def test_density_of_0_2_keeps_scores():
    expected = [-1.7869660121748216, -2.948691876086654, -1.1104094284604382]
    assert_allclose(load_pickle("density-0.2.0").score_samples(ROWS_0_2), expected, rtol=1e-12)


def test_classifier_of_0_2_keeps_probabilities():
    actual = load_pickle("classifier-0.2.0").predict_proba(ROWS_0_2[["wet", "slip"]])[:, 1]
    expected = [0.04549325562344135, 0.6094480067753839, 0.6178078708676193]
    assert_allclose(actual, expected, rtol=1e-12)


def test_sampling_imputer_of_0_2_keeps_model_and_fills_missing_values():
    imputer = load_pickle("imputer-0.2.0")
    assert imputer.model_.couplings["rain", "wet"] == pytest.approx(0.811972513181613)
    actual = imputer.transform(ROWS_0_2)
    assert actual[:2].tolist() == [["no", "no", 1], ["yes", "yes", 0]]
    assert actual[2, 0] in ("no", "yes")
    assert actual[2, 2] in (0, 1)


@pytest.mark.parametrize(
    ("name", "expected_edges", "expected_scores"),
    [
        (
            "search-0.2.0",
            {("wet", "rain"), ("wet", "slip")},
            [-1.8405559457553333, -3.298304697574444, -1.081481679346908],
        ),
        (
            "search-augmented-0.2.0",
            {("rain", "wet"), ("rain", "slip"), ("wet", "slip")},
            [-1.7755262157419944, -2.718519810803744, -0.9860443912132685],
        ),
    ],
)
def test_search_of_0_2_keeps_graph_and_model(name, expected_edges, expected_scores):
    search = load_pickle(name)
    assert set(search.causal_graph_.edges) == expected_edges
    assert_allclose(search.model_.log_prob(ROWS_0_2), expected_scores, rtol=1e-12)


def test_estimator_of_0_1_fits_with_its_smoothing():
    rows = pd.DataFrame({"a": [0, 0, 0, 1], "b": [0, 1, 1, 1]})
    network = DiscreteBayesianNetwork([("a", "b")])
    network.fit(rows, estimator=load_pickle("estimator-0.1.0"))
    assert_allclose(network.get_cpds("a").values, [0.7, 0.3])  # (count + 1/2) / (4 + 1)


def test_estimator_of_0_2_keeps_cpds():
    cpds = load_pickle("estimator-0.2.0").parameters_
    assert [cpd.variables for cpd in cpds] == [["rain"], ["wet", "rain"], ["slip", "wet"]]
    assert_allclose(cpds[1].values[1], [0.1529432374695444, 0.8229100640054342], rtol=1e-12)


def test_inference_of_0_2_keeps_posterior():
    actual = load_pickle("inference-0.2.0").query(["rain"], {"slip": "yes"}).values
    assert_allclose(actual, [0.5657849979615658, 0.43421500203843416], rtol=1e-12)


def test_metric_of_0_2_keeps_subset_size():
    first = TreeIsing(dict.fromkeys(EDGES, 1.0))
    second = TreeIsing(dict.fromkeys(EDGES, 0.2))
    actual = load_pickle("metric-0.2.0")(first.to_bayesian_network(), second.to_bayesian_network())
    assert actual == pytest.approx(pt.local_tv(first, second, k=3).value)


def test_categorical_estimators_keep_results():
    rows = pd.DataFrame(
        [["S", None, None, None, None], [None, 0, 0, 0, 1]],
        columns=["size", "sold", "x_a", "x_b", "x_c"],
    )
    scores = load_pickle("density-categorical").score_samples(rows)
    assert_allclose(scores, [-1.1494707059016473, -1.3033300601309519])
    imputed = load_pickle("imputer-categorical").transform(rows)
    assert imputed.tolist() == [["S", 1.0, 0.0, 1.0, 0.0], ["L", 0.0, 0.0, 0.0, 1.0]]
    probabilities = load_pickle("classifier-categorical").predict_proba(rows)
    assert_allclose(probabilities[:, 1], [0.7267270197131604, 0.01820517071486139])
