from itertools import combinations

import numpy as np
import pandas as pd
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st
from pgmpy.inference import VariableElimination

import oracle
from examples import (
    build_abc_model,
    build_abc_network,
    build_bayesian_network,
    build_grid_network,
    build_markov_network,
    build_random_model,
    generate_case_tuples,
    generate_cases,
    generate_network_pairs,
    mask_values,
)
from pgm_treeising import TreeIsing, local_tv, marginal_tv, posterior_error

ABC_MODEL = build_abc_model()
WIDE_MODEL = TreeIsing({}, variables=range(2500), states=(0, 1))
ROWS = ABC_MODEL.sample(400, seed=0)
INCOMPLETE_ROWS = mask_values(ROWS, 0.2, np.random.default_rng(0))


def assert_local_tv_matches_enumeration(p, q, joint_p, joint_q, k):
    actual, variables = local_tv(p, q, k)
    assert len(set(variables)) == min(k, joint_p.ndim)
    assert actual == pytest.approx(oracle.compute_local_tv(joint_p, joint_q, k), abs=1e-12)
    assert actual == pytest.approx(oracle.compute_tv(joint_p, joint_q, variables), abs=1e-12)
    assert actual == pytest.approx(marginal_tv(p, q, variables), abs=1e-12)


@given(generate_case_tuples(2) | generate_network_pairs(), st.integers(1, 7))
def test_local_tv_between_models_matches_enumeration(cases, k):
    (p, joint_p), (q, joint_q) = cases
    assert_local_tv_matches_enumeration(p, q, joint_p, joint_q, k)


@given(generate_case_tuples(2), st.integers(1, 5))
def test_local_tv_with_table_uses_empirical_distribution(cases, k):
    case_p, case_q = cases
    rows_p = case_p.model.sample(150, seed=0)
    rows_q = case_q.model.sample(150, seed=0)
    empirical_p = oracle.compute_empirical_joint(rows_p.to_numpy())
    empirical_q = oracle.compute_empirical_joint(rows_q.to_numpy())
    padded_rows = rows_p.reindex(range(160))  # all-missing rows are ignored
    assert_local_tv_matches_enumeration(padded_rows, case_q.model, empirical_p, case_q.joint, k)
    assert_local_tv_matches_enumeration(rows_q, rows_p, empirical_q, empirical_p, k)


@given(generate_network_pairs(), st.integers(1, 3))
def test_local_tv_between_table_and_multistate_network_matches_enumeration(cases, k):
    (network, joint), _ = cases
    rows = pd.DataFrame(np.random.default_rng(0).integers(joint.shape, size=(50, joint.ndim)))
    empirical_joint = oracle.compute_empirical_joint(rows.to_numpy(), joint.shape)
    assert_local_tv_matches_enumeration(network, rows, joint, empirical_joint, k)


@given(generate_case_tuples(3), st.integers(1, 4))
def test_local_tv_is_pseudometric_and_monotone_in_k(cases, k):
    a, b, c = (case.model for case in cases)
    distance = local_tv(a, b, k).value
    assert local_tv(a, a, k).value == 0
    assert distance == pytest.approx(local_tv(b, a, k).value, abs=1e-14)
    assert distance <= local_tv(a, c, k).value + local_tv(c, b, k).value + 1e-14
    assert distance <= local_tv(a, b, k + 1).value + 1e-14


@given(generate_case_tuples(2) | generate_network_pairs(), st.integers(0, 3))
def test_posterior_error_matches_formula_and_is_at_most_twice_local_tv(cases, evidence_count):
    (p, joint_p), (q, joint_q) = cases
    subset = list(range(joint_p.ndim))[: evidence_count + 1]
    # One row for each joint state of the evidence, and one column for each state of the target.
    table_p = oracle.marginalize(joint_p, subset).reshape(len(joint_p), -1).T
    table_q = oracle.marginalize(joint_q, subset).reshape(len(joint_q), -1).T
    expected = 0
    for row_p, row_q in zip(table_p, table_q):
        if row_q.any():
            expected += abs(row_p - row_q * row_p.sum() / row_q.sum()).sum() / 2
        else:
            expected += row_p.sum()
    actual = posterior_error(p, q, target=0, given=subset[1:])
    assert actual == pytest.approx(expected, abs=1e-12)
    assert actual <= 2 * local_tv(p, q, evidence_count + 1).value + 1e-12


@pytest.mark.parametrize(("variable_count", "k"), [(300, 2), (150, 3)])
def test_local_tv_on_large_zero_field_trees_matches_closed_form(variable_count, k):
    rng = np.random.default_rng(variable_count)
    p = build_random_model(variable_count, rng, "chain", strength=0.4, fields=0)
    q = build_random_model(variable_count, rng, "random", strength=0.4, fields=0)
    differences = abs(p.correlations() - q.correlations()).to_numpy()
    expected = differences.max() / 2
    if k == 3:
        triple_sums = differences[:, :, None] + differences[:, None] + differences
        expected = max(expected, triple_sums.max() / 4)
    actual = local_tv(p, q, k, n_jobs=1)
    assert actual.value == pytest.approx(expected)
    assert actual == local_tv(p, q, k, n_jobs=3)


def test_local_tv_on_general_network_matches_equivalent_tree():
    rng = np.random.default_rng(0)
    p = build_random_model(35, rng)
    q = build_random_model(35, rng, "chain")
    cyclic_network = q.to_markov_network()
    non_edges = (pair for pair in combinations(range(35), 2) if not cyclic_network.has_edge(*pair))
    cyclic_network.add_edge(*next(non_edges))
    expected = local_tv(p, q, k=3)
    actual = local_tv(p, cyclic_network, k=3)
    assert actual.variables == expected.variables
    assert actual.value == pytest.approx(expected.value)


def test_local_tv_on_grids_matches_pgmpy_variable_elimination():
    grids = [build_grid_network(5, np.random.default_rng(seed)) for seed in range(2)]
    inference_p, inference_q = map(VariableElimination, grids)
    pair_distances = []
    for pair in map(list, combinations(range(25), 2)):
        joint_p = inference_p.query(pair).normalize(inplace=False).values
        joint_q = inference_q.query(pair).normalize(inplace=False).values
        pair_distances.append(abs(joint_p - joint_q).sum() / 2)
    assert local_tv(*grids).value == pytest.approx(max(pair_distances))


def test_local_tv_with_overflowing_partition_function_is_exact():
    table = [[3e30, 1e30], [1e30, 3e30]]
    cycle = build_markov_network([((j, (j + 1) % 60), table) for j in range(60)])
    uniform_model = TreeIsing({}, variables=range(60), states=(0, 1))
    assert local_tv(cycle, uniform_model).value == pytest.approx(0.25)


def test_local_tv_from_product_of_marginals_matches_reference_values():
    independent_model = TreeIsing.from_correlations({}, means=ABC_MODEL.means(), states=(0, 1))
    results = {k: local_tv(build_abc_network(), independent_model, k) for k in (1, 2, 3)}
    actual = [result.value for result in results.values()]
    assert actual == pytest.approx([0, 0.294, 0.363965], abs=1e-6)
    assert results[2].variables == ("A", "B")


@given(generate_cases(), st.data())
def test_local_tv_is_invariant_to_variable_order_state_order_and_root(case, data):
    model = case.model
    variable_order = data.draw(st.permutations(model.variables))
    correlations = model.correlations()
    flipped_model = TreeIsing.from_correlations(
        {edge: correlations.loc[edge] for edge in model.edges},
        means=-model.means().clip(-1, 1),
        variables=variable_order,
        states=(1, 0),
    )
    assert local_tv(model, flipped_model, k=3).value < 1e-9
    assert local_tv(model.to_bayesian_network(variable_order[0]), model, k=3).value < 1e-14


def test_local_tv_with_three_states_matches_them_by_label():
    p = build_bayesian_network({"x": [[0.2], [0.3], [0.5]]}, states="abc")
    q = build_bayesian_network({"x": [[0.5], [0.2], [0.3]]}, states="cab")
    assert local_tv(p, q).value < 1e-15


@given(generate_cases(4), st.integers(1, 3))
def test_local_tv_between_incomplete_tables_uses_available_cases(case, k):
    rng = np.random.default_rng(0)
    tables = [mask_values(case.model.sample(n, seed=n), 0.2, rng) for n in (90, 200)]
    assume((pd.concat(tables).nunique() == 2).all())
    distances = []
    for subset in map(list, combinations(range(4), k)):
        joint_p, joint_q = (
            oracle.compute_empirical_joint(table[subset].dropna().to_numpy()) for table in tables
        )
        distances.append(abs(joint_p - joint_q).sum() / 2)
    assert local_tv(*tables, k, gaps="unrelated").value == pytest.approx(max(distances))


def test_distances_with_never_observed_pair_skip_it_or_raise():
    rows = INCOMPLETE_ROWS.assign(A=INCOMPLETE_ROWS["A"].mask(INCOMPLETE_ROWS["C"].notna()))
    assert set(local_tv(ABC_MODEL, rows, gaps="unrelated").variables) != {"A", "C"}
    with pytest.raises(ValueError, match="no row has observed values for all of 'A', 'C'"):
        posterior_error(ABC_MODEL, rows, "A", ["C"], gaps="unrelated")
    with pytest.raises(ValueError, match="no row has observed values for 3 variables"):
        local_tv(ABC_MODEL, rows, k=3, gaps="unrelated")


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: local_tv(ABC_MODEL, ABC_MODEL, k=0), "k must be an integer of at least 1"),
        (
            lambda: local_tv(ABC_MODEL, ABC_MODEL.relabel({"B": "b"})),
            "first has 'B'; only the second has 'b'",
        ),
        (
            lambda: local_tv(ABC_MODEL, build_abc_model(("no", "yes"))),
            r"'A' has \(0, 1\) and \('no', 'yes'\)",
        ),
        (lambda: local_tv(ABC_MODEL, np.array([[0, 1, np.nan]])), "row 0 has a missing value"),
        (lambda: local_tv(ABC_MODEL, np.zeros((0, 3))), "empty"),
        (lambda: local_tv(ABC_MODEL, INCOMPLETE_ROWS, gaps="any"), "not 'any'.*certify"),
        (lambda: local_tv(ABC_MODEL, INCOMPLETE_ROWS), 'column .* gaps="unrelated"'),
        (lambda: local_tv(ROWS, ROWS, weights=np.ones(400)), "one table"),
        (lambda: local_tv(TreeIsing({("a", "B"): 1.0}), ROWS), "no column for 'a'. It has 'A'"),
        (lambda: local_tv(WIDE_MODEL, WIDE_MODEL, k=5), r"8.1e\+14 subsets .* local_tv_bounds"),
        (lambda: local_tv(WIDE_MODEL, WIDE_MODEL, k=1200), "local_tv_bounds"),
        (lambda: local_tv(WIDE_MODEL, WIDE_MODEL, k=2, max_work=1e3), "raise max_work"),
        (
            lambda: local_tv(WIDE_MODEL, build_grid_network(50, np.random.default_rng(0)), k=1),
            r"limit is 2\^24",
        ),
        (lambda: marginal_tv(WIDE_MODEL, WIDE_MODEL, range(40)), r"2\^40 entries"),
        (lambda: posterior_error(ABC_MODEL, ABC_MODEL, "A", ["A"]), "more than once"),
    ],
)
def test_distances_with_invalid_input_raise_descriptive_error(call, message):
    with pytest.raises(ValueError, match=message):
        call()


def test_posterior_error_with_underflowing_evidence_treats_it_as_possible():
    def build_collider(root_probability):
        root_cpds = {(j,): [[1 - root_probability], [root_probability]] for j in (0, 1)}
        return build_bayesian_network(root_cpds | {(2, 0, 1): [[0.5] * 4] * 2})

    actual = posterior_error(build_collider(0.5), build_collider(1e-200), target=2, given=[0, 1])
    assert actual == pytest.approx(0)


@pytest.mark.parametrize(
    "corrupt_column_c",
    [lambda rows: rows.drop(columns="C"), lambda rows: rows.assign(C=rows["C"][::2])],
)
def test_subset_distances_with_invalid_unused_column_are_unchanged(corrupt_column_c):
    rows = ABC_MODEL.sample(200, seed=0)
    corrupt_rows = corrupt_column_c(rows)
    calls = [(marginal_tv, [["A", "B"]]), (posterior_error, ["A", ["B"]])]
    for other in (ABC_MODEL, ABC_MODEL.sample(300, seed=1)):
        for measure, arguments in calls:
            assert measure(other, corrupt_rows, *arguments) == measure(other, rows, *arguments)
            assert measure(corrupt_rows, other, *arguments) == measure(rows, other, *arguments)
        with pytest.raises(ValueError, match="'C'"):
            marginal_tv(other, corrupt_rows, ["A", "C"])


@pytest.mark.parametrize(
    "build_columns",
    [
        pytest.param(lambda count: (np.arange(count), np.arange(count)), id="integer ID"),
        pytest.param(lambda count: ([f"row {i}" for i in range(count)],) * 2, id="string ID"),
        pytest.param(lambda count: (np.nan, np.nan), id="never observed"),
        pytest.param(lambda count: ("train", "train"), id="constant"),
        pytest.param(lambda count: (np.arange(count) % 2, "test"), id="conflicting states"),
    ],
)
def test_subset_distances_between_tables_ignore_unselected_shared_column(build_columns):
    other_rows = ABC_MODEL.sample(len(ROWS), seed=1)
    column_p, column_q = build_columns(len(ROWS))
    p = ROWS.assign(extra=column_p)
    q = other_rows.assign(extra=column_q)
    joint_p = oracle.compute_empirical_joint(ROWS.to_numpy())
    joint_q = oracle.compute_empirical_joint(other_rows.to_numpy())
    expected = oracle.compute_tv(joint_p, joint_q, [0, 2])
    assert marginal_tv(p, q, ["C", "A"]) == pytest.approx(expected)
    assert posterior_error(p, q, "B", ["A"]) == posterior_error(ROWS, other_rows, "B", ["A"])


def test_marginal_tv_between_tables_with_selected_id_column_raises():
    rows = ROWS.assign(id=np.arange(len(ROWS)))
    with pytest.raises(ValueError, match="'id'"):
        marginal_tv(rows, rows, ["A", "id"])


def test_marginal_tv_between_tables_without_shared_column_raises():
    with pytest.raises(ValueError, match="no column name in common"):
        marginal_tv(ROWS[["A"]], ROWS[["B"]], ["A"])


@pytest.mark.parametrize("other", [ABC_MODEL, ROWS], ids=["model", "table"])
def test_marginal_tv_with_row_observing_only_other_variables_raises(other):
    rows = ABC_MODEL.sample(20, seed=0).astype(float)
    rows.loc[3, ["A", "B"]] = np.nan
    with pytest.raises(ValueError, match="row 3 has a missing value in column 'A'"):
        marginal_tv(other, rows, ["A", "B"])
