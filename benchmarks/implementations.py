"""Each library's fastest implementation of each operation on a DataFrame of 0 and 1.

An implementation is constructed from a fitted model, which is not timed. Its methods are named
after the operations of pgm_treeising, and return comparable results. Where a result needs a
conversion that must not be timed, the method returns a function that performs it.
"""

import warnings
from functools import partial
from typing import ClassVar, NamedTuple

import numpy as np
import pandas as pd

import numpy_baseline
from harness import SINGLE_THREAD, get_package_version, list_edges
from numpy_baseline import SMOOTHING
from pgm_treeising import chow_liu, moment_match

warnings.filterwarnings("ignore", message=".*deprecated", category=FutureWarning)


class TreeParameters(NamedTuple):
    parents: np.ndarray  #: (p,): −1 at a root
    conditionals: np.ndarray  #: (p, 2): P(x_j = 1 | parent = a)


def extract_parameters(model):
    """Return the `TreeParameters` of a model whose variables are 0, …, p − 1."""
    variable_count = len(model.variables)
    parents = np.full(variable_count, -1)
    conditionals = np.empty((variable_count, 2))
    for cpd in model.to_bayesian_network().cpds:
        variable, *cpd_parents = cpd.variables
        parents[variable] = cpd_parents[0] if cpd_parents else -1
        conditionals[variable] = cpd.values[1]
    return TreeParameters(parents, conditionals)


def select_installed(*implementations):
    """Return the implementation classes whose package is installed."""
    return [cls for cls in implementations if get_package_version(cls.package)]


class Implementation:
    #: The number of rows to time, for each slow operation whose time is linear in the rows.
    MAX_ROWS: ClassVar = {}

    def __init__(self, model):
        self.model = model
        self.parents, self.conditionals = extract_parameters(model)
        self.edges = list_edges(self.parents)


class TreeIsingImplementation(Implementation):
    package = "pgm_treeising"

    def __init__(self, model, options=SINGLE_THREAD):
        super().__init__(model)
        self.options = options

    def chow_liu(self, frame):
        return chow_liu(frame, smoothing=SMOOTHING, **self.options).edges

    def moment_match(self, frame):
        model = moment_match(frame, self.edges, smoothing=SMOOTHING, **self.options)
        return lambda: extract_parameters(model).conditionals

    def posteriors(self, frame):
        return self.model.posteriors(frame, **self.options)

    def impute(self, frame):
        return self.model.impute(frame, **self.options)

    def log_prob(self, frame):
        return self.model.log_prob(frame, **self.options)

    log_prob_missing = log_prob

    def sample(self, frame):
        return self.model.sample(len(frame), seed=0, **self.options)

    def query(self, target, evidence):
        return self.model.query([target], evidence).values[1]


class NumpyImplementation(Implementation):
    package = "numpy"

    def __init__(self, model):
        super().__init__(model)
        self.tree = numpy_baseline.Tree(self.parents, self.conditionals)

    def chow_liu(self, frame):
        return list_edges(numpy_baseline.chow_liu(frame.to_numpy(np.uint8)).parents)

    def moment_match(self, frame):
        return numpy_baseline.moment_match(frame.to_numpy(np.uint8), self.parents).conditionals

    def posteriors(self, frame):
        return self.tree.posteriors(frame.to_numpy())

    def impute(self, frame):
        return self.tree.impute(frame.to_numpy())

    def log_prob(self, frame):
        return self.tree.log_prob(frame.to_numpy(np.uint8))

    def log_prob_missing(self, frame):
        return self.tree.log_prob_missing(frame.to_numpy())

    def sample(self, frame):
        return self.tree.sample(len(frame))


class DeeProbImplementation(Implementation):
    package = "deeprob-kit"
    MAX_ROWS: ClassVar = {"sample": 5_000}

    def __init__(self, model):
        from deeprob.spn.structure.cltree import BinaryCLT

        super().__init__(model)
        self.scope = list(model.variables)
        self.create_tree = partial(BinaryCLT, self.scope)
        log_table = np.log(np.stack([1 - self.conditionals, self.conditionals], axis=2))
        self.tree = self.create_tree(tree=self.parents.tolist(), params=log_table.tolist())

    def _fit_tree(self, frame, **options):
        tree = self.create_tree(**options)
        tree.fit(frame.to_numpy(np.float32), [[0, 1]] * len(self.scope), alpha=1.0)
        return tree

    def chow_liu(self, frame):
        return list_edges(self._fit_tree(frame, root=0).tree)

    def moment_match(self, frame):
        return np.exp(self._fit_tree(frame, tree=self.parents.tolist()).params[:, :, 1])

    def impute(self, frame):
        return self.tree.mpe(frame.to_numpy(np.float32))

    def log_prob(self, frame):
        return self.tree.log_likelihood(frame.to_numpy(np.float32)).ravel()

    log_prob_missing = log_prob

    def sample(self, frame):
        return self.tree.sample(np.full(frame.shape, np.nan, np.float32))


class PyAgrumImplementation(Implementation):
    package = "pyagrum"
    MAX_ROWS: ClassVar = {"posteriors": 10, "sample": 2_000}

    def __init__(self, model):
        import pyagrum

        super().__init__(model)
        pyagrum.setNumberOfThreads(1)
        self.pyagrum = pyagrum
        self.network = pyagrum.BayesNet()
        for variable in model.variables:
            self.network.add(str(variable), 2)
        self.network.addArcs(self.edges)
        for variable, (parent, conditional) in enumerate(zip(self.parents, self.conditionals)):
            parent_state_count = 2 if parent >= 0 else 1
            table = np.column_stack([1 - conditional, conditional])[:parent_state_count]
            self.network.cpt(variable).fillWith(table.ravel().tolist())

    def posteriors(self, frame):
        engine = self.pyagrum.LazyPropagation(self.network)
        posteriors = frame.to_numpy(copy=True)
        for row in posteriors:
            is_missing = np.isnan(row)
            engine.setEvidence({j: int(row[j]) for j in np.flatnonzero(~is_missing).tolist()})
            engine.makeInference()
            row[is_missing] = [engine.posterior(j)[1] for j in np.flatnonzero(is_missing).tolist()]
        return posteriors

    def sample(self, frame):
        samples, _ = self.pyagrum.generateSample(self.network, len(frame), random_order=False)
        return samples[list(map(str, frame.columns))].to_numpy(np.uint8)

    def query(self, target, evidence):
        engine = self.pyagrum.VariableElimination(self.network)
        engine.setEvidence(evidence)
        engine.setTargets({target})
        return engine.posterior(target)[1]

    def query_joint(self, subset):
        engine = self.pyagrum.VariableElimination(self.network)
        engine.addJointTarget(set(subset))
        return engine.jointPosterior(set(subset)).reorganize(list(map(str, subset[::-1]))).toarray()


class PgmpyImplementation(Implementation):
    package = "pgmpy"
    MAX_ROWS: ClassVar = {"sample": 2_000}

    def __init__(self, model):
        from pgmpy.inference import VariableElimination

        super().__init__(model)
        self.network = model.relabel({j: str(j) for j in model.variables}).to_bayesian_network()
        self.engine = VariableElimination(self.network)

    def moment_match(self, frame):
        from pgmpy.parameter_estimator import DiscreteMLE

        network = type(self.network)(self.network.edges)
        network.fit(frame.rename(columns=str), estimator=DiscreteMLE(n_jobs=1))
        tables = {cpd.variable: cpd.get_values() for cpd in network.cpds}

        def get_conditional(variable):
            # Without smoothing, a constant column has one state. NaN excludes it from comparison.
            table = tables[str(variable)]
            return np.broadcast_to(table[1] if len(table) > 1 else np.nan, 2)

        return lambda: np.array([get_conditional(variable) for variable in frame])

    def sample(self, frame):
        samples = self.network.simulate(len(frame), show_progress=False, seed=0)
        return pd.DataFrame(samples)[list(map(str, frame.columns))].to_numpy(np.uint8)

    def query(self, target, evidence):
        named_evidence = {str(variable): state for variable, state in evidence.items()}
        return self.engine.query([str(target)], named_evidence, show_progress=False).values[1]
