"""Missing values: fit quality, imputation against scikit-learn, coverage and overhead."""

import warnings
from functools import partial
from itertools import product

import numpy as np
from scipy import stats
from sklearn.impute import IterativeImputer

from density_baselines import IndependentBernoulli
from harness import (
    SINGLE_THREAD,
    build_random_model,
    format_duration,
    format_log_likelihood,
    format_ratio,
    load_density_table,
    mask_values,
    measure_seconds,
    print_table,
    time_best_call,
    time_call,
)
from pgm_treeising import certify, chow_liu, local_tv, multiple_imputations, tree_mixture

IMPUTATION_MISSING_RATE = 0.3
CONFIDENCE_LEVEL = 0.95
LEARNERS = (chow_liu, partial(tree_mixture, seed=0))


def mask_array(rows, missing_rate, rng):
    """Return a copy of the array `rows` in which values are missing completely at random."""
    return np.where(rng.random(rows.shape) < missing_rate, np.nan, rows)


def mask_stratum(rows, missing_rate, rng):
    """Return a copy that lacks columns 8 and up in `missing_rate` of the rows with x4 = 0."""
    is_masked = (rows[:, 4] == 0) & (rng.random(len(rows)) < missing_rate)
    incomplete_rows = rows.astype(float)
    incomplete_rows[is_masked, 8:] = np.nan
    return incomplete_rows


def measure_fits(data_directory):
    for name in ("jester", "plants"):
        train = load_density_table(data_directory, name, "train")
        test = load_density_table(data_directory, name, "test")
        for missing_rate in (0, 0.5, 0.9, 0.95):
            incomplete_rows = mask_values(train, missing_rate, np.random.default_rng(0))
            baseline = IndependentBernoulli(incomplete_rows.to_numpy())
            results = [format_log_likelihood(baseline.log_prob(test.to_numpy()))]
            for learner in LEARNERS:
                fit = partial(learner, incomplete_rows, **SINGLE_THREAD)
                seconds, model = time_best_call(fit, time_budget=0.5)
                results += [format_log_likelihood(model.log_prob(test)), format_duration(seconds)]
            yield name, f"{missing_rate:.0%}", *results


def measure_mar_fits(data_directory):
    """Yield the largest error of a marginal, against the complete table's, under MAR."""
    rows = load_density_table(data_directory, "nltcs", "train").to_numpy()
    true_marginals = rows.mean(axis=0)
    empty_row = np.full((1, rows.shape[1]), np.nan)
    for missing_rate in (0.5, 0.9, 0.95):
        incomplete_rows = mask_stratum(rows, missing_rate, np.random.default_rng(0))
        available_case_error = abs(np.nanmean(incomplete_rows, axis=0) - true_marginals).max()
        results = [f"{available_case_error:.3f}"]
        for learner in LEARNERS:
            fit = partial(learner, incomplete_rows, **SINGLE_THREAD)
            seconds, model = time_best_call(fit, time_budget=0.5)
            error = abs(model.posteriors(empty_row) - true_marginals).max()
            results += [f"{error:.3f}", format_duration(seconds)]
        yield f"{missing_rate:.0%}", *results


def format_imputation_errors(imputed_rows, true_rows, is_missing):
    """Format the largest covariance error, and the error rate of the rounded imputed values."""
    covariance_error = abs(np.cov(imputed_rows.T) - np.cov(true_rows.T)).max()
    error_rate = ((imputed_rows > 0.5) != true_rows)[is_missing].mean()
    return f"{covariance_error:.4f} / {error_rate:.1%}"


def measure_imputers(data_directory, imputation_count=5):
    warnings.simplefilter("ignore")
    for name in ("nltcs", "plants"):
        rows = load_density_table(data_directory, name, "train").to_numpy()
        incomplete_rows = mask_array(rows, IMPUTATION_MISSING_RATE, np.random.default_rng(0))
        is_missing = np.isnan(incomplete_rows)
        impute = partial(
            multiple_imputations, incomplete_rows, imputation_count, seed=0, **SINGLE_THREAD
        )
        total_seconds, imputations = time_best_call(impute, time_budget=0)
        seconds = total_seconds / imputation_count
        baseline = IterativeImputer(sample_posterior=True, random_state=0)
        baseline_seconds, baseline_rows = time_call(
            partial(baseline.fit_transform, incomplete_rows)
        )
        yield (
            name,
            format_duration(seconds),
            format_ratio(baseline_seconds, seconds),
            format_imputation_errors(imputations[0], rows, is_missing),
            format_imputation_errors(baseline_rows, rows, is_missing),
        )


def estimate_means_and_correlations(rows):
    """Return the estimates of all means and then all correlations, and their sampling variances.

    The variance of a correlation is that of its influence function.
    """
    first_columns, second_columns = np.triu_indices(rows.shape[1], 1)
    z_scores = (rows - rows.mean(axis=0)) / rows.std(axis=0)
    u = z_scores[:, first_columns]
    v = z_scores[:, second_columns]
    correlations = (u * v).mean(axis=0)
    influence = u * v - correlations * (u * u + v * v) / 2
    variances = np.r_[rows.var(axis=0), influence.var(axis=0)] / len(rows)
    return np.r_[rows.mean(axis=0), correlations], variances


def compute_rubin_intervals(imputations, estimator=estimate_means_and_correlations):
    """Return the centers and radii of intervals. `estimator` returns estimates and variances."""
    imputation_count = len(imputations)
    estimates, variances = zip(*map(estimator, imputations))
    between_variance = (1 + 1 / imputation_count) * np.var(estimates, axis=0, ddof=1)
    total_variance = np.mean(variances, axis=0) + between_variance
    with np.errstate(divide="ignore"):  # infinite for complete columns, which gives a z-interval
        degrees_of_freedom = (imputation_count - 1) * (total_variance / between_variance) ** 2
    radii = stats.t.ppf((1 + CONFIDENCE_LEVEL) / 2, degrees_of_freedom) * total_variance**0.5
    return np.mean(estimates, axis=0), radii


def compute_chance_minimum(estimand_count, repeats):
    """Return the median of the minimum coverage of independent, exactly calibrated intervals."""
    quantile = 1 - 0.5 ** (1 / estimand_count)
    return stats.binom.ppf(quantile, repeats, CONFIDENCE_LEVEL) / repeats


def simulate_coverage(population, row_count, apply_mask, repeats, imputation_count=5):
    """Return the coverage of each mean and correlation, over masked resamples of `population`."""
    true_values, _ = estimate_means_and_correlations(population)
    rng = np.random.default_rng(0)
    is_covered = []
    for _ in range(repeats):
        incomplete_rows = apply_mask(rng.choice(population, row_count), rng=rng)
        imputations = multiple_imputations(
            incomplete_rows, imputation_count, seed=rng, show_progress=False, **SINGLE_THREAD
        )
        centers, radii = compute_rubin_intervals(imputations)
        is_covered.append(abs(centers - true_values) < radii)
    return np.mean(is_covered, axis=0)


def measure_rubin_coverage(data_directory, repeats=200):
    """Yield the coverage of intervals from Rubin's rules, on resamples of nltcs."""
    population = load_density_table(data_directory, "nltcs", "train").to_numpy()
    for mechanism, row_count, apply_mask in [
        ("30% MCAR", 1000, partial(mask_array, missing_rate=IMPUTATION_MISSING_RATE)),
        ("90% MAR", 2000, partial(mask_stratum, missing_rate=0.9)),
    ]:
        coverages = simulate_coverage(population, row_count, apply_mask, repeats)
        groups = np.split(coverages, [population.shape[1]])
        for estimand_name, group in zip(("means", "correlations"), groups):
            yield (
                mechanism,
                f"{row_count:,}",
                f"{len(group)} {estimand_name}",
                f"{group.mean():.1%}",
                f"{group.min():.1%}",
                f"{compute_chance_minimum(len(group), repeats):.1%}",
            )


def measure_certificate_coverage(repeats=500, row_count=2000, variable_count=8):
    """Yield the coverage and mean width of certificates for a model with a known error."""
    rng = np.random.default_rng(0)
    true_model = build_random_model("chain", variable_count, rng)
    model = true_model.at_temperature(1.3)
    true_error = local_tv(true_model, model).value

    def mask_not_at_random(rows):
        is_missing = (rows == 1) & (rows.columns == 3) & (rng.random(rows.shape) < 0.6)
        return rows.astype(float).mask(is_missing)

    mechanisms = {
        "none": lambda rows: rows,
        "20% at random": lambda rows: mask_values(rows, 0.2, rng),
        "60% of one column's ones": mask_not_at_random,
    }
    for name, apply_mask in mechanisms.items():
        tables = [apply_mask(true_model.sample(row_count, seed=rng)) for _ in range(repeats)]
        results = []
        for gaps, held_out in product(("any", "unrelated"), (False, True)):
            certificates = [certify(model, table, gaps=gaps, held_out=held_out) for table in tables]
            lower = np.array([certificate.lower for certificate in certificates])
            upper = np.array([certificate.upper for certificate in certificates])
            coverage = ((lower <= true_error) & (true_error <= upper)).mean()
            results.append(f"{coverage:.1%}, {(upper - lower).mean():.2f}")
        yield name, *results


def measure_overhead(row_count=20_000):
    rng = np.random.default_rng(0)
    for variable_count, k in [(100, 2), (1000, 2), (100, 3), (40, 4)]:
        model = build_random_model("random", variable_count, rng)
        rows = model.sample(row_count, seed=0).astype(float)
        incomplete_rows = mask_values(rows, 0.2, rng)
        compute_distance = partial(local_tv, model, k=k, gaps="unrelated", **SINGLE_THREAD)
        seconds = measure_seconds(partial(compute_distance, incomplete_rows))
        complete_seconds = measure_seconds(partial(compute_distance, rows))
        yield (
            f"`local_tv`, {variable_count:,} variables, k = {k}",
            format_duration(seconds),
            f"{format_ratio(seconds, complete_seconds)} a complete table's",
        )
    tree = build_random_model("random", 100, rng)
    for name, model in [("a tree", tree), ("a mixture", tree_mixture(tree, components=64, seed=0))]:
        incomplete_rows = mask_values(model.sample(row_count, seed=0), 0.5, rng)
        impute = partial(model.impute, incomplete_rows, **SINGLE_THREAD)
        seconds = measure_seconds(partial(impute, draw=True))
        mode_seconds = measure_seconds(partial(impute, draw=False))
        yield (
            f"`impute(draw=True)`, {name}",
            format_duration(seconds),
            f"{format_ratio(seconds, mode_seconds)} the mode's",
        )


def run(data_directory):
    if data_directory:
        print_table(
            "Test log-likelihood",
            ["Table", "Missing", "Independent", "`chow_liu`", "Time", "`tree_mixture`", "Time"],
            measure_fits(data_directory),
        )
        print_table(
            "Largest marginal error under MAR",
            ["Missing", "Observed means", "`chow_liu`", "Time", "`tree_mixture`", "Time"],
            measure_mar_fits(data_directory),
        )
        print_table(
            "Largest covariance error / error rate, with 30% missing",
            ["Table", "Time per imputation", "Against scikit-learn", "Errors", "Its errors"],
            measure_imputers(data_directory),
        )
        print_table(
            "Coverage of 95% intervals",
            ["Missing", "Rows", "Estimands", "Mean", "Minimum", "Minimum by chance"],
            measure_rubin_coverage(data_directory),
        )
    print_table(
        "Coverage and width of 95% certificates",
        ["Missing", '`"any"`', "Held out", '`"unrelated"`', "Held out"],
        measure_certificate_coverage(),
    )
    print_table("On 20,000 rows", ["Operation", "Time", "Ratio"], measure_overhead())
