"""The summary of a global, multilabel or denoised fit."""

from collections.abc import Iterator

import numpy as np

from frechetreg.exceptions import listing
from frechetreg.fitting import Fit
from frechetreg.inference.hypotheses import Hypothesis, common_size
from frechetreg.inference.influence import LinearEstimates
from frechetreg.inference.metric_balls import bootstrap_radii
from frechetreg.inference.sandwich import Sandwich
from frechetreg.results.linear import FrechetResults
from frechetreg.results.prediction import Prediction
from frechetreg.summary import sections
from frechetreg.summary.page import Summary, Table, number, pvalue
from frechetreg.wording import shortened

MAX_COEFFICIENT_ROWS = 28
MAX_TERMS = 12
HIGH_VIF = 10
FEW_CLUSTER_DF = 10

_COVARIANCES = {
    "nonrobust": "Errors and tests are classical (nonrobust): they assume equal variances.",
    "fixed_weights": "Errors (fixed_weights) ignore the noise in the weights. They are only for teaching.",
    "cluster": "Errors and tests are robust to correlation within clusters.",
    "HAC": "Errors and tests are robust to serial correlation (HAC), with the rows in time order.",
    "bootstrap": "Errors come from the bootstrap.",
}


def summarise(results: FrechetResults, alpha: float) -> Summary:
    """At most about two screens, whatever the numbers of predictors and responses."""
    results._sandwich.critical_value(alpha)
    labels, queries, typical_note = sections.typical_queries(results)
    tables = [_facts(results), _means(results, labels, Prediction(results, queries), alpha)]
    if results.space.flat:
        tables.append(_coefficients(results, alpha))
    terms = min(len(results._data.predictors.terms), MAX_TERMS)
    tests_terms = results.df_model > 0 and sections.affordable(results, 1 + terms)
    if tests_terms:
        tables.append(_term_tests(results))
    if results.df_model:
        tables.append(_theta(results))
    notes = [
        *_estimator_notes(results),
        *sections.input_notes(results),
        *([typical_note] if labels else []),
        *_inference_notes(results, tests_terms),
        *_theta_notes(results),
    ]
    return Summary(tables, notes)


def _facts(results: FrechetResults) -> Table:
    affordable, tests = sections.affordable(results), results._tests
    left = [
        ("Df Model, Residuals:", f"{results.df_model}, {results.df_resid}"),
        ("Covariance Type:", results._covariance.describe()),
    ]
    right = []
    if results.df_model:
        everything = Hypothesis(list(range(len(results._data.predictors.names))), [])
        if affordable:
            right.append(("Global test statistic:", number(tests.statistic(everything))))
        right.append(("Global test p-value:", pvalue(tests.pvalues([everything])[0])))
        right.append(("Cond. No. (scaled):", number(results.condition_number, 3)))
    return sections.facts_table("Fréchet Regression Results", results, left, right, affordable)


def _means(results: FrechetResults, labels: list[str], typical: Prediction, alpha: float) -> Table:
    sample, rule = results._fit.sample, results._fit.rule.intercept_only()
    sandwich = Sandwich(results._covariance.on(sample.rows, rule.design), results._data.index)
    mean = LinearEstimates(Fit(sample, rule), rule.design.basis(rule.design.mean[None]), sample.mean_anchor)
    labels = ["Fréchet mean", *labels]
    entries = np.vstack([results.space.decode(sample.mean_anchor.copy()), typical._entries])
    if results.space.numeric:
        return sections.means_table(
            results, labels, entries, np.vstack([sandwich.standard_errors(mean), typical._se])
        )
    radii = None
    if results._covariance.maxlags is None:
        radii = np.append(bootstrap_radii(mean, sandwich, alpha), typical.confidence_radius(alpha))
    return sections.objects_table(results, labels, entries, radii)


def _coefficients(results: FrechetResults, alpha: float) -> Table:
    coefficients = results._coefficients
    terms, responses = coefficients.terms[:MAX_COEFFICIENT_ROWS], coefficients.responses
    room = min(max(MAX_COEFFICIENT_ROWS // len(terms), 1), sections.MAX_RESPONSES)
    shown = coefficients.space.featured_coordinates(room)
    critical = results._sandwich.critical_value(alpha)
    columns = [coefficients.params, coefficients.se, np.asarray(results.tvalues), np.asarray(results.pvalues)]
    rows = []
    for response in shown:
        for position, term in enumerate(terms):
            value, se, ratio, chance = (column[position, response] for column in columns)
            edges = number(value - critical * se), number(value + critical * se)
            name = "" if position else shortened(responses[response])
            rows.append(
                [
                    name,
                    term,
                    number(value),
                    number(se, 3),
                    f"{ratio:.4g}" if abs(ratio) >= 1e4 else f"{ratio:.2f}",
                    pvalue(chance),
                    *edges,
                ]
            )
    some = (
        f"{len(terms)} of {len(coefficients.terms):,} terms" if len(terms) < len(coefficients.terms) else None
    )
    title = sections.coefficients_title(coefficients.space, room, some)
    groups = results._tests.groups
    chance_name = "P>|t|" if groups is None else f"P at k={common_size(groups.sizes)}"
    header = ["", "", "coef", "std err", "t", chance_name, f"[{alpha / 2:g}", f"{1 - alpha / 2:g}]"]
    return Table(title, header, rows, "llrrrrrr")


def _term_tests(results: FrechetResults) -> Table:
    table, count = results._anova(MAX_TERMS), len(results._data.predictors.terms)
    rows = [
        [term, df, number(statistic), pvalue(chance)] for term, df, statistic, chance in table.itertuples()
    ]
    title = "Term tests, whole response (type II" + (
        f"; {len(rows)} of {count}, all in anova())" if count > len(rows) else ")"
    )
    return Table(title, ["", "df", "statistic", "p-value"], rows)


def _theta(results: FrechetResults) -> Table:
    theta = results.theta
    rows = [
        [direction, number(sigma), number(inverse), "yes" if retained else "no", pvalue(chance)]
        for direction, sigma, inverse, retained, chance in theta.table.head(
            sections.MAX_DIRECTIONS
        ).itertuples()
    ]
    title = sections.theta_title(len(theta.sigma))
    return Table(title, ["direction k", "σ", "singular value", "retained", "P(rank < k)"], rows)


def _estimator_notes(results: FrechetResults) -> Iterator[str]:
    if results.method == "global":
        return
    theta = results.theta
    if not theta.rank:
        yield "Θ retains no direction, so this is the global fit, up to ε. A smaller tau keeps some."
    else:
        yield (
            f"The {results.method} estimator does not estimate the conditional mean: it shrinks slopes "
            f"by 1/{1 + theta.rank}, and its intervals are for its own limit. Tests are of the global fit."
        )
    if theta.retains_noise:
        yield (
            f"Θ retains directions beyond the {theta.tested_rank} that the rank test finds, so there is no "
            "limit, and the errors do not shrink with n."
        )


def _inference_notes(results: FrechetResults, tests_terms: bool) -> Iterator[str]:
    covariance, groups = results._covariance, results._tests.groups
    robust = f"Errors ({covariance.name} sandwich) and tests allow for unequal variances."
    errors = _COVARIANCES.get(covariance.name, robust) if results.space.numeric else ""
    if tests_terms:
        errors += " A test statistic is the sum of squared distances that its terms explain."
    if errors:
        yield errors.strip()
    if results.df_model and not tests_terms:
        yield "Fitted values cost n² in this space, so ask for anova() and rsquared when you need them."
    if groups is not None:
        size = common_size(groups.sizes)
        smaller = np.count_nonzero(groups.sizes < size)
        yield (
            f"A group's size biases it, so p-values come from groups brought to k = {size} readings"
            f"{f' ({smaller} smaller left out)' if smaller else ''}. Fits, t and intervals use all readings."
        )
    if covariance.clustered and results.space.flat and results.df_model:
        yield from _few_clusters_note(results)
    if len(covariance.blind_spots.directions):
        yield results._sandwich.blind_spot_note()
    names, design = np.array(results._data.predictors.names), results._fit.rule.design
    if not design.kept.all():
        yield f"Aliased (constant, or collinear with earlier columns): {listing(names[~design.kept[1:]])}."
    inflation = np.nan_to_num(design.variance_inflation())
    if inflation.max(initial=0) > HIGH_VIF or results.condition_number > sections.HIGH_CONDITION:
        worst = inflation.argmax()
        yield f"Collinear predictors: VIF {inflation[worst]:,.0f} for {names[worst]}. Try fit_regularized()."


def _few_clusters_note(results: FrechetResults) -> Iterator[str]:
    tests = results._tests.on_coordinates
    slopes = tests.rule.design.coefficient_functionals[1:MAX_COEFFICIENT_ROWS]
    slopes = slopes[slopes.any(axis=1) & ~tests.covariance.blind_spots.touch(slopes)]
    df = min((tests.variance_df(slope[:, None] / np.linalg.norm(slope)) for slope in slopes), default=np.inf)
    if df < FEW_CLUSTER_DF:
        yield (
            f"Few clusters carry the slopes (as few as {df:.1f} effective degrees of freedom), so the "
            "coefficient table is too sure of itself. The term tests and bands allow for this."
        )


def _theta_notes(results: FrechetResults) -> Iterator[str]:
    if not results.df_model:
        return
    theta = results.theta
    yield (
        "Θ inverts the cross-covariance of predictors and response, whose singular values are σ; its own are "
        f"1/σ, retained if at least τ = {theta.tau:.3g}. Rank retained {theta.rank}, ε = {theta.eps:.2g}, "
        f"truncation error {theta.truncation_error:.3g}. The rank test finds {theta.tested_rank} at 5%."
        + (" Θ is not in these weights." if results.method == "global" else "")
    )
    if theta.cv_errors is not None:
        errors = ", ".join(
            f"{kept}: {number(error)}"
            for kept, error in theta.cv_errors.head(sections.MAX_DIRECTIONS + 1).items()
        )
        yield f"Cross-validated squared distance by directions kept: {errors}."
