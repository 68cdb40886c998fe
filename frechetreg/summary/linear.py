"""The summary of a global, multilabel or denoised fit."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from frechetreg.exceptions import check_number, listing
from frechetreg.fitting import Fit
from frechetreg.inference.hypotheses import Hypothesis
from frechetreg.inference.influence import Fits
from frechetreg.inference.metric_balls import bootstrap_radii
from frechetreg.results.linear import FrechetResults
from frechetreg.results.prediction import Prediction
from frechetreg.summary import sections
from frechetreg.summary.page import Summary, Table, number, pvalue
from frechetreg.wording import shortened

MAX_COEFFICIENT_ROWS = 28
MAX_TERMS = 12
HIGH_VIF = 10

_COVARIANCES = {
    "nonrobust": "Errors and tests are classical (nonrobust): they assume equal variances.",
    "fixed_weights": "Errors (fixed_weights) ignore the noise in the weights. They are only for teaching.",
    "robust": "Errors (HC3, with floors where few rows carry one) and tests allow for unequal variances.",
    "cluster": "Errors (CR2) and tests are robust to correlation within clusters.",
    "CR1": "Errors (CR1) allow for correlation within clusters, but are too small where those are few.",
    "HAC": "Errors and tests are robust to serial correlation (HAC), with the rows in time order.",
    "bootstrap": "Errors come from the bootstrap.",
}


def summarise(results: FrechetResults, alpha: float) -> Summary:
    """At most about two screens, whatever the numbers of predictors and responses."""
    check_number("alpha", alpha, 0, 1)
    labels, queries, typical_note = sections.typical_queries(results)
    terms = results._data.predictors.terms
    tests_terms = results.df_model > 0 and sections.affordable(results, 1 + min(len(terms), MAX_TERMS))
    hypotheses = [Hypothesis(list(range(len(results._data.predictors.names))), [])]
    hypotheses += [Hypothesis.type_two(term, terms) for term in terms[: MAX_TERMS * tests_terms]]
    pvalues = results._tests.pvalues(hypotheses)
    tables = [
        _facts(results, hypotheses[0], pvalues[0]),
        _means(results, labels, Prediction(results, queries), alpha),
    ]
    if results.space.flat:
        tables.append(_coefficients(results, alpha))
    if tests_terms:
        tables.append(_term_tests(results, hypotheses[1:], pvalues[1:]))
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


def _facts(results: FrechetResults, everything: Hypothesis, chance: float) -> Table:
    affordable, tests = sections.affordable(results), results._tests
    left = [
        ("Df Model, Residuals:", f"{results.df_model}, {results.df_resid}"),
        ("Covariance Type:", results._covariance.describe()),
    ]
    right = []
    if results.df_model:
        if affordable:
            right.append(("Global test statistic:", number(tests.statistic(everything))))
        right.append(("Global test p-value:", pvalue(chance)))
        right.append(("Cond. No. (scaled):", number(results.condition_number, 3)))
    return sections.facts_table("Fréchet Regression Results", results, left, right, affordable)


def _means(results: FrechetResults, labels: list[str], typical: Prediction, alpha: float) -> Table:
    sample, rule = results._fit.sample, results._fit.rule.intercept_only()
    sandwich = replace(results._sandwich, covariance=results._covariance.on(sample.rows, 1))
    mean = Fits(Fit(sample, rule), rule.design.basis(rule.design.mean[None]), sample.mean_anchor)
    labels = ["Fréchet mean", *labels]
    entries = np.vstack([results.space.decode(sample.mean_anchor.copy()), typical._entries])
    if results.space.numeric:
        return sections.means_table(
            results, labels, entries, np.vstack([sandwich.errors(mean).se, typical._se])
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
    errors = coefficients.errors
    columns = [coefficients.params, errors.se, np.asarray(results.tvalues), np.asarray(results.pvalues)]
    columns += [np.asarray(results.df_params), errors.critical(alpha) * errors.se]
    textbook = results._covariance.textbook
    rows = []
    for response in shown:
        for position, term in enumerate(terms):
            value, se, ratio, chance, df, half_width = (column[position, response] for column in columns)
            edges = number(value - half_width), number(value + half_width)
            name = "" if position else shortened(responses[response])
            rows.append(
                [
                    name,
                    term,
                    number(value),
                    number(se, 3),
                    f"{ratio:.4g}" if abs(ratio) >= 1e4 else f"{ratio:.2f}",
                    *([] if textbook else [f"{df:.{int(df < 10)}f}"]),
                    pvalue(chance),
                    *edges,
                ]
            )
    some = (
        f"{len(terms)} of {len(coefficients.terms):,} terms" if len(terms) < len(coefficients.terms) else None
    )
    title = sections.coefficients_title(coefficients.space, room, some)
    header = ["", "", "coef", "std err", "t", *([] if textbook else ["df"]), "P>|t|"]
    header += [f"[{alpha / 2:g}", f"{1 - alpha / 2:g}]"]
    return Table(title, header, rows, "ll".ljust(len(header), "r"))


def _term_tests(results: FrechetResults, hypotheses: list[Hypothesis], pvalues: Any) -> Table:
    tests, terms = results._tests, results._data.predictors.terms
    rows = [
        [term.name, tests.df(one), number(tests.statistic(one)), pvalue(chance)]
        for term, one, chance in zip(terms, hypotheses, pvalues, strict=False)
    ]
    count = len(terms)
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
    covariance = results._covariance
    robust = f"Errors ({covariance.name} sandwich) and tests allow for unequal variances."
    errors = _COVARIANCES.get(covariance.name, robust) if results.space.numeric else ""
    if tests_terms:
        errors += " A test statistic is the sum of squares that its terms explain"
        errors += ": a term's, of residuals carried to the Fréchet mean." if results._tests.curved else "."
    if errors:
        yield errors.strip()
    if results.df_model and not tests_terms:
        yield "Fitted values cost n² in this space, so ask for anova() and rsquared when you need them."
    if len(results._tests.on_coordinates.untestable):
        yield results._sandwich.why_unmeasured()
    names, design = np.array(results._data.predictors.names), results._fit.rule.design
    if not design.kept.all():
        yield f"Aliased (constant, or collinear with earlier columns): {listing(names[~design.kept[1:]])}."
    inflation = np.nan_to_num(design.variance_inflation())
    if inflation.max(initial=0) > HIGH_VIF or results.condition_number > sections.HIGH_CONDITION:
        worst = inflation.argmax()
        yield f"Collinear predictors: VIF {inflation[worst]:,.0f} for {names[worst]}. Try fit_regularized()."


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
