"""Joint tables of all pairs of a network's variables, from one calibrated junction tree.

For a source state s of a variable u, an upward pass sends P(x_u = s | separator) from u's clique
to the root, and a downward pass sends P(separator, x_u = s) to every other clique. One such pair of
passes handles `LANE_COUNT` source states, one in each SIMD lane.

Below, E is the event that the fixed variables have a given joint state, and a *context* is a joint
state of a separator. The kernels share these arrays:

- ``conditionals``: P(variable | separator, E), in the layout of `JunctionTree.tables`.
- ``separator_joints``: P(separator, E), indexed by `JunctionTree.separator_offsets`.
- ``columns``: for each clique, the output column of its variable's first state, or −1 if the
  output omits that variable.
- ``marginals``: P(state, E) for each output column.
"""

import numpy as np

from ..jit.intrinsics import LANE_COUNT, combine_rows
from ..jit.kernel import allocate_aligned_buffer, inlined, kernel, subroutine, summing_kernel
from ..network.junction_tree import JunctionTree

_MIN_NORMALIZER = 1e-300  # the reciprocal of a smaller one could overflow


def allocate_junction_buffer(tree: JunctionTree) -> np.ndarray:
    """Return the scratch buffer of `fill_junction_joints`. `_propagate_lanes` gives its layout."""
    row_count = 2 * tree.separator_offsets[-1] + 2 * tree.cardinalities.max() + 1
    return allocate_aligned_buffer(row_count, LANE_COUNT)


@kernel
def fill_junction_joints(
    tree: JunctionTree, fixed: np.ndarray, start: int, scratch: np.ndarray, out: np.ndarray
) -> None:
    """Fill `out` as the `joints` module describes. `out` may omit the last variables."""
    variable_count = len(tree.cardinalities)
    column_count = out.shape[3]
    is_pairwise = out.shape[2] > 1
    variable_columns = np.full(variable_count, -1)
    next_column = 0
    for v in range(start, variable_count):
        variable_columns[v] = next_column if next_column < column_count else -1
        next_column += tree.cardinalities[v]
    columns = np.full(variable_count, -1)
    for clique in range(variable_count):
        columns[clique] = variable_columns[tree.variable[clique]]

    conditionals = np.empty_like(tree.tables)
    separator_joints = np.empty(tree.separator_offsets[-1])
    marginals = np.empty(column_count)
    evidence = np.full(variable_count, -1)
    for i in range(len(fixed)):
        for z in range(out.shape[1]):
            quotient = z
            evidence.fill(-1)
            for v in fixed[i]:
                quotient, evidence[v] = divmod(quotient, tree.cardinalities[v])
            if quotient != 0:  # these variables have fewer joint states than others in the batch
                continue
            if not _condition(tree, evidence, conditionals, separator_joints, columns, marginals):
                continue
            table = out[i, z]
            for c in range(column_count):
                table[c if is_pairwise else 0, c] = marginals[c]
            if is_pairwise:
                _fill_all_pairs(
                    tree, conditionals, separator_joints, columns, marginals, scratch, table
                )


@inlined
def _get_clique_table(
    tree: JunctionTree, tables: np.ndarray, clique: int
) -> tuple[np.ndarray, int, int]:
    """Return the clique's slice of `tables`, its variable's state count and its context count."""
    state_count = tree.cardinalities[tree.variable[clique]]
    context_count = tree.separator_offsets[clique + 1] - tree.separator_offsets[clique]
    start = tree.table_offsets[clique]
    return tables[start : start + state_count * context_count], state_count, context_count


@subroutine
def _condition(
    tree: JunctionTree,
    evidence: np.ndarray,
    conditionals: np.ndarray,
    separator_joints: np.ndarray,
    columns: np.ndarray,
    marginals: np.ndarray,
) -> bool:
    """Fill `conditionals`, `separator_joints` and `marginals`, and return whether P(E) > 0.

    `evidence` defines E: it holds each variable's state, or −1 if the variable is not fixed.
    """
    clique_count = len(evidence)
    event_probability = 1.0
    has_message = np.zeros(clique_count + 1, np.bool_)
    for entry in range(len(conditionals)):
        conditionals[entry] = tree.tables[entry]

    # Upward pass: absorb the evidence. `separator_joints` temporarily holds the messages.
    for clique in range(clique_count - 1, -1, -1):
        observed_state = evidence[tree.variable[clique]]
        if observed_state < 0 and not has_message[clique]:
            continue
        table, state_count, context_count = _get_clique_table(tree, conditionals, clique)
        message = separator_joints[tree.separator_offsets[clique] :]
        for context in range(context_count):
            total = 0.0
            for state in range(state_count):
                entry = state * context_count + context
                table[entry] *= observed_state < 0 or observed_state == state
                total += table[entry]
            message[context] = total
            scale = 1 / total if total > _MIN_NORMALIZER else 0.0
            for state in range(state_count):
                table[state * context_count + context] *= scale
        parent = tree.parent[clique]
        has_message[parent] = True
        if parent < 0:
            event_probability *= message[0]
        else:
            parent_table, _, _ = _get_clique_table(tree, conditionals, parent)
            links = tree.links[tree.link_offsets[clique] :]
            for entry in range(len(parent_table)):
                parent_table[entry] *= message[links[entry]]

    # Downward pass: marginalize each parent's joint onto the child's separator.
    separator_joints.fill(0.0)
    for clique in range(clique_count if event_probability > 0 else 0):
        separator_joint = separator_joints[tree.separator_offsets[clique] :]
        parent = tree.parent[clique]
        if parent < 0:
            separator_joint[0] = event_probability
        else:
            parent_table, state_count, context_count = _get_clique_table(tree, conditionals, parent)
            parent_joint = separator_joints[tree.separator_offsets[parent] :]
            for state in range(state_count):
                links = tree.links[tree.link_offsets[clique] + state * context_count :]
                parent_row = parent_table[state * context_count :]
                for context in range(context_count):
                    separator_joint[links[context]] += parent_joint[context] * parent_row[context]
        table, state_count, context_count = _get_clique_table(tree, conditionals, clique)
        for state in range(state_count if columns[clique] >= 0 else 0):
            marginals[columns[clique] + state] = _compute_dot_product(
                separator_joint[:context_count], table[state * context_count :]
            )
    return event_probability > 0


@summing_kernel
def _compute_dot_product(a: np.ndarray, b: np.ndarray) -> float:
    """Return the dot product of `a` and the first ``len(a)`` entries of `b`."""
    total = 0.0
    for i in range(len(a)):
        total += a[i] * b[i]
    return total


@subroutine
def _fill_all_pairs(
    tree: JunctionTree,
    conditionals: np.ndarray,
    separator_joints: np.ndarray,
    columns: np.ndarray,
    marginals: np.ndarray,
    scratch: np.ndarray,
    out: np.ndarray,
) -> None:
    """Set ``out[r, c]`` to P(state r, state c, E) for r < c that belong to different variables.

    Each clique's variable is paired with those of all earlier cliques. Its last state is not a
    source state, because its probabilities follow by subtraction from `marginals`.
    """
    clique_count = len(columns)
    column_count = len(marginals)
    source_cliques = np.empty(column_count, np.int64)
    source_states = np.empty(column_count, np.int64)
    column_stops = np.full(clique_count, -1)
    source_count = 0
    for clique in range(clique_count):
        if columns[clique] >= 0:
            state_count = tree.cardinalities[tree.variable[clique]]
            column_stops[clique] = columns[clique] + state_count
            for state in range(state_count - 1):
                source_cliques[source_count] = clique
                source_states[source_count] = state
                source_count += 1
    is_required = np.zeros(clique_count + 1, np.bool_)  # the clique or a descendant has a column
    for clique in range(clique_count - 1, -1, -1):
        is_required[clique] |= columns[clique] >= 0
        is_required[tree.parent[clique]] |= is_required[clique]

    lane_joints = np.empty((column_count, LANE_COUNT))
    for block_start in range(0, source_count, LANE_COUNT):
        block = slice(block_start, min(block_start + LANE_COUNT, source_count))
        _propagate_lanes(
            tree,
            conditionals,
            separator_joints,
            columns,
            is_required,
            source_cliques[block],
            source_states[block],
            scratch,
            lane_joints,
        )
        for lane in range(block.stop - block_start):
            clique = source_cliques[block_start + lane]
            r = columns[clique] + source_states[block_start + lane]
            for earlier_clique in range(clique):
                for c in range(columns[earlier_clique], column_stops[earlier_clique]):
                    out[min(r, c), max(r, c)] = lane_joints[c, lane]

    for clique in range(clique_count):
        last_column = column_stops[clique] - 1
        for earlier_clique in range(clique if columns[clique] >= 0 else 0):
            for c in range(columns[earlier_clique], column_stops[earlier_clique]):
                remainder = marginals[c]
                for r in range(columns[clique], last_column):
                    remainder -= out[min(r, c), max(r, c)]
                out[min(last_column, c), max(last_column, c)] = max(remainder, 0.0)


@subroutine
def _propagate_lanes(
    tree: JunctionTree,
    conditionals: np.ndarray,
    separator_joints: np.ndarray,
    columns: np.ndarray,
    is_required: np.ndarray,
    lane_cliques: np.ndarray,
    lane_states: np.ndarray,
    rows: np.ndarray,
    out: np.ndarray,
) -> None:
    """Set ``out[c, lane]`` to P(state c, the lane's source state, E).

    The result is valid for the columns c of the cliques that precede ``lane_cliques[lane]``.
    `lane_cliques` must be sorted. The scratch buffer `rows` holds, in this order:

    - the upward message for each context of each separator;
    - the downward message for each such context;
    - for each state of the current clique, an indicator of the lanes that have it as their source;
    - for each such state, its sum over the contexts;
    - the joint probability of the current table entry.
    """
    offsets = tree.separator_offsets
    links = tree.links
    stop = lane_cliques[-1] + 1
    downward_start = offsets[-1]
    indicator_start = 2 * downward_start
    max_state_count = (len(rows) - indicator_start - 1) // 2
    sum_start = indicator_start + max_state_count
    joint_row = len(rows) - 1
    senders = np.empty((stop, 2), np.int64)
    receivers = np.empty((stop, 2), np.int64)
    has_source = np.zeros(len(columns) + 1, np.bool_)  # the clique or a descendant is a lane's
    for clique in lane_cliques:
        has_source[clique] = True

    # Upward pass: P(source state | separator, E).
    for clique in range(stop - 1, -1, -1):
        if not has_source[clique]:
            continue
        has_source[tree.parent[clique]] = True
        table, state_count, context_count = _get_clique_table(tree, conditionals, clique)
        sender_count = _collect_children(tree, clique, stop, has_source, 0, senders)
        _set_indicators(rows, indicator_start, state_count, clique, lane_cliques, lane_states)
        for context in range(context_count):
            message_row = offsets[clique] + context
            combine_rows(rows, message_row, ((table[context], indicator_start),))
            for state in range(state_count):
                entry = state * context_count + context
                if state:
                    indicator = indicator_start + state
                    combine_rows(rows, message_row, ((1.0, message_row), (table[entry], indicator)))
                for i in range(sender_count):
                    child_row = senders[i, 0] + np.int64(links[senders[i, 1] + entry])
                    combine_rows(rows, message_row, ((1.0, message_row), (table[entry], child_row)))

    # P(source state | E), which the cliques under other roots need.
    source_probabilities = np.zeros(LANE_COUNT)
    for lane in range(len(lane_cliques)):
        root = lane_cliques[lane]
        while tree.parent[root] >= 0:
            root = tree.parent[root]
        source_probabilities[lane] = rows[offsets[root], lane]

    # Downward pass: P(separator, source state, E).
    is_outside_subtree = np.empty(LANE_COUNT)
    for clique in range(stop):
        if not is_required[clique]:
            continue
        table, state_count, context_count = _get_clique_table(tree, conditionals, clique)
        incoming_start = downward_start + offsets[clique]
        for lane in range(LANE_COUNT):
            if tree.parent[clique] < 0:
                event_probability = separator_joints[offsets[clique]]
                rows[incoming_start, lane] = event_probability * source_probabilities[lane]
            is_outside_subtree[lane] = not (
                lane < len(lane_cliques) and clique <= lane_cliques[lane] < tree.subtree_end[clique]
            )
        # A source inside this subtree contributes through the upward messages instead.
        for context in range(context_count if has_source[clique] else 0):
            for lane in range(LANE_COUNT):
                rows[incoming_start + context, lane] *= is_outside_subtree[lane]
        sender_count = _collect_children(tree, clique, stop, has_source, 0, senders)
        receiver_count = _collect_children(
            tree, clique, stop, is_required, downward_start, receivers
        )
        _set_indicators(rows, indicator_start, state_count, clique, lane_cliques, lane_states)
        _clear_rows(rows, sum_start, sum_start + state_count)
        child = clique + 1
        while child < min(tree.subtree_end[clique], stop):
            if is_required[child]:
                _clear_rows(
                    rows, downward_start + offsets[child], downward_start + offsets[child + 1]
                )
            child = tree.subtree_end[child]
        for context in range(context_count):
            for state in range(state_count):
                entry = state * context_count + context
                weight = table[entry] * separator_joints[offsets[clique] + context]
                if weight == 0:
                    continue
                incoming_term = (table[entry], incoming_start + context)
                combine_rows(rows, joint_row, (incoming_term, (weight, indicator_start + state)))
                for i in range(sender_count):
                    child_row = senders[i, 0] + np.int64(links[senders[i, 1] + entry])
                    combine_rows(rows, joint_row, ((1.0, joint_row), (weight, child_row)))
                sum_row = sum_start + state
                combine_rows(rows, sum_row, ((1.0, sum_row), (1.0, joint_row)))
                for i in range(receiver_count):
                    child_row = receivers[i, 0] + np.int64(links[receivers[i, 1] + entry])
                    combine_rows(rows, child_row, ((1.0, child_row), (1.0, joint_row)))
        for state in range(state_count if columns[clique] >= 0 else 0):
            for lane in range(LANE_COUNT):
                out[columns[clique] + state, lane] = rows[sum_start + state, lane]


@inlined
def _collect_children(
    tree: JunctionTree, clique: int, stop: int, mask: np.ndarray, row_offset: int, out: np.ndarray
) -> int:
    """List the children of `clique` that precede `stop` and are in `mask`. Return their count.

    Each row of `out` receives a child's first message row, counted from `row_offset`, and its
    offset into ``tree.links``.
    """
    child = clique + 1
    child_count = 0
    while child < min(tree.subtree_end[clique], stop):
        if mask[child]:
            out[child_count, 0] = row_offset + tree.separator_offsets[child]
            out[child_count, 1] = tree.link_offsets[child]
            child_count += 1
        child = tree.subtree_end[child]
    return child_count


@inlined
def _clear_rows(rows: np.ndarray, start: int, stop: int) -> None:
    values = rows[start:stop].ravel()
    for i in range(len(values)):
        values[i] = 0.0


@inlined
def _set_indicators(
    rows: np.ndarray,
    indicator_start: int,
    state_count: int,
    clique: int,
    lane_cliques: np.ndarray,
    lane_states: np.ndarray,
) -> None:
    """Set ``rows[indicator_start + s, lane]`` to whether the lane's source is s of `clique`."""
    _clear_rows(rows, indicator_start, indicator_start + state_count)
    for lane in range(len(lane_cliques)):
        if lane_cliques[lane] == clique:
            rows[indicator_start + lane_states[lane], lane] = 1.0
