"""t and Wald tests of linear constraints on coefficients."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
import scipy

from frechetreg.arrays import Array, as_floats, squared_norms
from frechetreg.exceptions import FrechetError, InputError, UnavailableError, listing
from frechetreg.formula import parse_constraints
from frechetreg.inference.significance import Significance
from frechetreg.results.coefficients import Coefficients, t_ratio

if TYPE_CHECKING:
    from statsmodels.stats.contrast import ContrastResults


@dataclass(frozen=True)
class Constraints:
    """J linear constraints.

    Attributes
    ----------
    terms : (k, p) combinations of terms
    mixing : (J, q·k) how the constraints combine those over responses, or None to hold each for every one
    values : (J,) what they equal under the null; response-major if `mixing` is None
    """

    terms: Array
    mixing: Array | None
    values: Array

    @classmethod
    def read(cls, hypothesis: Any, coefficients: Coefficients) -> "Constraints":
        p, q = coefficients.params.shape
        matrix, values = _matrix_and_values(hypothesis, coefficients)
        if matrix.ndim != 2 or matrix.shape[1] not in (p, p * q) or not np.isfinite(matrix).all():
            raise InputError(
                f"Constraints need {p} finite columns (one a term, held for every response) or {p * q} "
                f"(response-major, as in cov_params), not shape {matrix.shape}."
            )
        by_response = matrix.reshape(len(matrix), -1, p)
        used = by_response.any(axis=(0, 1))
        if not used.any():
            raise InputError("The constraints involve no coefficient. Give at least one non-zero entry.")
        if (aliased := used & coefficients.aliased).any():
            names = listing(np.array(coefficients.terms)[aliased])
            raise UnavailableError(
                f"{names} is aliased and has no coefficient. Leave it out of the constraint."
            )
        count = len(matrix) * (q if matrix.shape[1] == p else 1)
        if values.size not in (1, len(matrix), count):
            raise InputError(f"There are {values.size} values for {len(matrix)} constraints. Give one each.")
        values = np.resize(values.T, count)
        if matrix.shape[1] == p:
            return cls(matrix, None, values)
        return cls(np.eye(p)[used], by_response[:, :, used].reshape(len(matrix), -1), values)

    def effects(self, coefficients: Coefficients) -> Array:
        effects = coefficients.values(coefficients.combinations(self.terms)).T.ravel()
        return effects if self.mixing is None else self.mixing @ effects

    def covariance(self, coefficients: Coefficients) -> Array:
        covariance = coefficients.sandwich.joint(coefficients.combinations(self.terms))
        if self.mixing is None:
            return covariance
        mixed = self.mixing @ np.nan_to_num(covariance) @ self.mixing.T
        blind = self.mixing[:, np.isnan(covariance.diagonal())].any(axis=1)
        mixed[blind] = mixed[:, blind] = np.nan
        return mixed

    def standard_errors(self, coefficients: Coefficients) -> Array:
        if self.mixing is None:
            return coefficients.sandwich.standard_errors(coefficients.combinations(self.terms)).T.ravel()
        return np.sqrt(np.maximum(self.covariance(coefficients).diagonal(), 0))

    def responses_involved(self, q: int) -> int:
        if self.mixing is None:
            return q
        return int(
            np.linalg.matrix_rank(self.mixing.reshape(len(self.mixing), q, -1).swapaxes(0, 1).reshape(q, -1))
        )


def _matrix_and_values(hypothesis: Any, coefficients: Coefficients) -> tuple[Array, Array]:
    if isinstance(hypothesis, tuple) and len(hypothesis) == 2 and not isinstance(hypothesis[0], str):
        return np.atleast_2d(as_floats(hypothesis[0], "Constraints")), as_floats(
            hypothesis[1], "Their values"
        )
    is_text = isinstance(hypothesis, list | tuple) and hypothesis and isinstance(hypothesis[0], str)
    if not (is_text or isinstance(hypothesis, str | dict)):
        return np.atleast_2d(as_floats(hypothesis, "Constraints")), np.zeros(1)
    text = list(hypothesis) if is_text else hypothesis
    try:
        return parse_constraints(text, coefficients.terms)
    except FrechetError as error:
        for joint in ":_":
            names = [
                f"{response}{joint}{term}"
                for response in coefficients.responses
                for term in coefficients.terms
            ]
            try:
                return parse_constraints(text, names)
            except FrechetError:
                continue
        raise InputError(f"{error} For one response's coefficient, write it as 'response:term'.") from None


def _with_null(results: "ContrastResults", hypothesis: Any, constraints: Constraints) -> "ContrastResults":
    stated = hypothesis if isinstance(hypothesis, str) else "the linear constraints given hold"
    results.null = stated + (", for every response" if constraints.mixing is None else "")
    return results


def t_test(hypothesis: Any, coefficients: Coefficients, tested: Coefficients) -> "ContrastResults":
    """Each constraint on its own. P-values come from `tested`, which differs under `by`."""
    from statsmodels.stats.contrast import ContrastResults

    constraints = Constraints.read(hypothesis, coefficients)
    effects, se = constraints.effects(coefficients), constraints.standard_errors(coefficients)
    ratios = t_ratio(effects - constraints.values, se)
    results = ContrastResults(effect=effects, t=ratios, sd=se, df_denom=coefficients.sandwich.covariance.df)
    if tested is not coefficients:
        ratios = t_ratio(
            constraints.effects(tested) - constraints.values, constraints.standard_errors(tested)
        )
    results.pvalue = tested.pvalues(ratios)
    return _with_null(results, hypothesis, constraints)


def wald_test(hypothesis: Any, tested: Coefficients, tests: Significance, use_f: bool) -> "ContrastResults":
    """All constraints at once."""
    from statsmodels.stats.contrast import ContrastResults

    constraints = Constraints.read(hypothesis, tested)
    covariance, departures = constraints.covariance(tested), constraints.effects(tested) - constraints.values
    if np.isnan(covariance).any():
        raise UnavailableError(tested.sandwich.blind_spot_note())
    se = np.sqrt(np.maximum(covariance.diagonal(), 0))
    se[se <= 1e-13 * np.abs(departures)] = np.inf
    strengths, directions = np.linalg.eigh(covariance / se / se[:, None])
    kept = strengths > 1e-11 * strengths[-1]
    count, along = int(kept.sum()), directions.T @ (departures / se)
    df_denom = _wald_df(constraints, tested, tests, count)
    if not count or df_denom < 1 or squared_norms(along[~kept]) > 1e-8 * max(1.0, along @ along):
        raise UnavailableError(
            f"The covariance of {len(se)} constraints is too noisy or singular for a Wald test. "
            "Use anova() or compare_test(), which hold their level in any dimension."
        )
    statistic = float(np.sum(along[kept] ** 2 / strengths[kept]))
    if use_f:
        results = ContrastResults(F=statistic / count, df_num=count, df_denom=tested.sandwich.covariance.df)
    else:
        results = ContrastResults(chi2=statistic, statistic=statistic, distribution="chi2", df_denom=count)
    involved = constraints.responses_involved(len(tested.responses))
    if involved > 1:
        # Hotelling's T², on the degrees of freedom that the covariance really has.
        sides = min(involved, count) if tested.sandwich.covariance.pooled else count
        results.pvalue = scipy.special.fdtrc(
            count, df_denom, statistic / count * df_denom / (df_denom + sides - 1)
        )
        if use_f:
            results.df_denom = df_denom
    return _with_null(results, hypothesis, constraints)


def _wald_df(constraints: Constraints, tested: Coefficients, tests: Significance, count: int) -> float:
    covariance, involved = tested.sandwich.covariance, constraints.responses_involved(len(tested.responses))
    involved = min(involved, count)
    if involved <= 1:
        return covariance.df
    if covariance.pooled:
        return covariance.df - involved + 1
    span = np.linalg.svd(tested.combinations(constraints.terms).functionals, full_matrices=False)[2].T
    # The Wishart distribution whose total variance is the sandwich's.
    width = span.shape[1]
    return tests.variance_df(span) * (width * involved + 1) / (width * (involved + 1)) - count + 1
