"""scikit-learn's estimator checks, and the module that pickles name."""

import pickle
import re
import traceback

import numpy as np
import pytest
from scipy import sparse
from sklearn.utils.estimator_checks import check_estimator

from pgm_treeising_adapters import sklearn as adapters
from pgm_treeising_adapters.sklearn import TreeIsingClassifier, TreeIsingDensity, TreeIsingImputer

# The checks that generate non-binary data, with the error that each must raise.
INTEGER_DATA_ERROR = r"third value|holds only 2|\d+ (distinct |different )?values"
REAL_DATA_ERROR = r"third value|\d+ (distinct |different )?values"
EXPECTED_ERRORS = {
    "check_all_zero_sample_weights_error": INTEGER_DATA_ERROR,
    "check_dict_unchanged": INTEGER_DATA_ERROR,
    "check_dont_overwrite_parameters": INTEGER_DATA_ERROR,
    "check_estimators_dtypes": INTEGER_DATA_ERROR,
    "check_estimators_fit_returns_self": INTEGER_DATA_ERROR,
    "check_estimators_overwrite_params": INTEGER_DATA_ERROR,
    "check_f_contiguous_array_estimator": INTEGER_DATA_ERROR,
    "check_fit2d_1feature": INTEGER_DATA_ERROR,
    "check_fit2d_predict1d": INTEGER_DATA_ERROR,
    "check_fit_check_is_fitted": INTEGER_DATA_ERROR,
    "check_fit_idempotent": INTEGER_DATA_ERROR,
    "check_methods_sample_order_invariance": INTEGER_DATA_ERROR,
    "check_methods_subset_invariance": INTEGER_DATA_ERROR,
    "check_n_features_in": INTEGER_DATA_ERROR,
    "check_n_features_in_after_fitting": INTEGER_DATA_ERROR,
    "check_readonly_memmap_input": INTEGER_DATA_ERROR,
    "check_sample_weights_not_an_array": INTEGER_DATA_ERROR,
    "check_sample_weights_not_overwritten": INTEGER_DATA_ERROR,
    "check_sample_weights_pandas_series": INTEGER_DATA_ERROR,
    "check_sample_weights_shape": INTEGER_DATA_ERROR,
    "check_transformer_data_not_an_array": INTEGER_DATA_ERROR,
    "check_transformer_general": INTEGER_DATA_ERROR,
    "check_transformer_preserve_dtypes": INTEGER_DATA_ERROR,
    "check_positive_only_tag_during_fit": REAL_DATA_ERROR,
    "check_sample_weight_equivalence_on_dense_data": REAL_DATA_ERROR,
    "check_sample_weight_equivalence_on_sparse_data": REAL_DATA_ERROR,
    "check_fit2d_1sample": "holds only 2, so its other state is unknown",
}


def collect_failed_checks(estimator):
    """Return {check name: exception}."""
    results = check_estimator(estimator, on_fail=None, on_skip=None)
    assert len(results) > 40
    return {
        result["check_name"]: result["exception"]
        for result in results
        if result["status"] == "failed"
    }


class BinarizingMixin:
    """Thresholds the input at 0.5, so that every check can run."""

    def _validate_table(self, X, reset):
        X = super()._validate_table(X, reset)
        X = X.toarray() if sparse.issparse(X) else X
        dtype = np.asarray(X).dtype
        return (X.astype(float) > 0.5).astype(dtype if dtype.kind == "f" else float)


class BinarizingDensity(BinarizingMixin, TreeIsingDensity):
    pass


class BinarizingClassifier(BinarizingMixin, TreeIsingClassifier):
    def __sklearn_tags__(self):
        tags = super().__sklearn_tags__()
        tags.classifier_tags.poor_score = True  # thresholding removes most of the signal
        return tags


class BinarizingImputer(BinarizingMixin, TreeIsingImputer):
    pass


class ThreeStateImputer(TreeIsingImputer):
    """Maps the input to the states 0, 1 and 2, so that every check runs on categorical columns."""

    def _validate_table(self, X, reset):
        X = super()._validate_table(X, reset)
        X = np.asarray(X.toarray() if sparse.issparse(X) else X)
        codes = np.digitize(X.astype(float), [0.3, 0.7])
        return codes.astype(X.dtype if X.dtype.kind == "f" else float)


@pytest.mark.parametrize("estimator", [TreeIsingDensity(), TreeIsingImputer()])
def test_check_estimator_fails_only_on_non_binary_data(estimator):
    for name, error in collect_failed_checks(estimator).items():
        error_chain = "".join(traceback.format_exception(error))
        assert re.search(f"ValueError: column .*({EXPECTED_ERRORS[name]})", error_chain), (
            error_chain
        )


@pytest.mark.parametrize(
    "estimator",
    [BinarizingDensity(), BinarizingImputer(), BinarizingClassifier(1)],
)
def test_check_estimator_with_binarized_data_passes_every_check(estimator):
    assert not collect_failed_checks(estimator)


def test_check_estimator_with_categorical_data_passes_every_check():
    assert not collect_failed_checks(ThreeStateImputer(tree=[], states=(0, 1, 2), components=1))


@pytest.mark.parametrize("name", adapters.__all__)
def test_pickle_of_estimator_class_names_public_module(name):
    pickled = pickle.dumps(getattr(adapters, name), protocol=0)
    assert pickled.startswith(f"cpgm_treeising_adapters.sklearn\n{name}\n".encode())
