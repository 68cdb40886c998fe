"""The jobs of the speed benchmark: the same input and the same work for frechetreg and its peer."""

import os
import subprocess
import sys
from functools import partial

import numpy as np
import speed_inputs as inputs
from scipy.optimize import isotonic_regression
from speed_timing import Job, PythonPeer, RPeer, at_most, at_most_extra, largest_difference, times_faster

import frechetreg as fr


def project_each_row(quantiles):
    return np.maximum([isotonic_regression(row).x for row in quantiles], 0)


def as_formula(x, y):
    """The formula and frame of a model on arrays."""
    x, y = inputs.named("x", x), inputs.named("y", y)
    return f"{' + '.join(y)} ~ {' + '.join(x)}", x.join(y)


def fitted_counts(x, y):
    return fr.FrechetOLS(y, x, fr.Wasserstein(lower=0)).fit().fittedvalues


def wasserstein(n, factor):
    x, y = inputs.count_quantiles(n)
    return Job(
        f"Wasserstein fitted values, bounded at 0; n = {n:,}, 10 predictors, 100 levels",
        partial(fitted_counts, x, y),
        RPeer("fastfrechet", "frechetreg_univar2wass", "wasserstein", {"x": x, "y": y}),
        times_faster(factor),
    )


def isotonic_loop():
    x, y = inputs.count_quantiles(10_000)

    def by_hand():
        design = np.column_stack([np.ones(len(x)), x])
        return project_each_row(design @ np.linalg.lstsq(design, y)[0])

    return Job(
        "Wasserstein fitted values, bounded at 0; n = 10,000, 10 predictors, 100 levels",
        partial(fitted_counts, x, y),
        PythonPeer("`lstsq` and a loop of `isotonic_regression`", by_hand),
        times_faster(10),
    )


def friso():
    x, y = inputs.count_quantiles(100)
    budgets = np.linspace(0.5, 10, 20)

    def objective(allowances):
        z = (x - x.mean(axis=0)) / x.std(axis=0) * np.sqrt(allowances)
        fitted = y.mean(axis=0) + z @ np.linalg.solve(z.T @ z + len(z) * np.eye(z.shape[1]), z.T @ y)
        return np.mean((project_each_row(fitted) - y) ** 2)

    def worst_excess(ours, theirs):
        return max(objective(a) / objective(b) - 1 for a, b in zip(np.asarray(ours), theirs, strict=True))

    return Job(
        "FRiSO path; 20 budgets, n = 100, 10 predictors, 100 levels",
        lambda: fr.FrechetOLS(y, x, fr.Wasserstein(lower=0)).friso_path(budgets).allowances,
        RPeer("fastfrechet", "FRiSO_univar2wass", "friso", {"x": x, "y": y, "budgets": budgets}),
        times_faster(3),
        gap=worst_excess,
        tolerance=1e-6,
    )


def summary():
    x, y = inputs.linear_quantiles(400, 9)
    formula, frame = as_formula(x, y)

    def ours():
        results = fr.frechet_ols(formula, frame, fr.Wasserstein(inputs.CLOSED_GRID)).fit()
        str(results.summary())
        return results.rsquared

    return Job(
        "Wasserstein fit and summary with tests, by formula; n = 400, 9 predictors, 101 levels",
        ours,
        RPeer("WRI", "summary", "summary", {"x": x, "y": y, "grid": inputs.CLOSED_GRID}),
        times_faster(5),
        tolerance=1e-3,  # WRI rounds R² to three decimals
    )


def bands():
    x, y = inputs.linear_quantiles(400, 9)
    formula, frame = as_formula(x, y)
    new = frame[:10]

    def widths():
        results = fr.frechet_ols(formula, frame, fr.Wasserstein(inputs.CLOSED_GRID)).fit()
        lower, upper = results.get_prediction(new).conf_band()
        return upper - lower

    return Job(
        "the same fit and simultaneous quantile bands; 10 queries",
        widths,
        RPeer("WRI", "confidenceBands", "bands", {"x": x, "y": y, "grid": inputs.CLOSED_GRID, "new": x[:10]}),
        times_faster(10),
        tolerance=0.15,  # WRI's widths come from HC0 and 1,000 normal draws; ours from HC3 and t
    )


def log_cholesky():
    x, y = inputs.covariances(200, 10)
    # frechet divides the predictors' covariance by n − 1; stretched queries give it our weights.
    stretched = x.mean(axis=0) + (x - x.mean(axis=0)) * len(x) / (len(x) - 1)
    return Job(
        "log-Cholesky fitted values; 200 matrices of 10×10, 3 predictors",
        lambda: fr.FrechetOLS(y, x, fr.SPD("log_cholesky")).fit().fittedvalues,
        RPeer("frechet", "GloCovReg", "log_cholesky", {"x": x, "y": y, "new": stretched}),
        times_faster(200),
    )


def sphere():
    x, y = inputs.directions(200)
    new = np.linspace(-2, 2, 40)[:, None]
    weights = 1 + (new - x.mean()) * (x - x.mean()).T / x.var()

    def worst_excess(ours, theirs):
        """frechet stops at its starting value, so compare objectives: ours must be no higher."""
        a, b = ((weights * np.arccos(fit @ y.T) ** 2).sum(axis=1) for fit in (ours, theirs))
        return np.max((a - b) / np.abs(b))

    return Job(
        "sphere fit; n = 200, 1 predictor, 40 queries",
        lambda: fr.FrechetOLS(y, x, "sphere").fit().predict(new),
        RPeer("frechet", "GloSpheReg", "sphere", {"x": x, "y": y, "new": new}),
        times_faster(2000),
        gap=worst_excess,
    )


def local():
    x, y = inputs.curved_quantiles(200)
    new = np.linspace(0.05, 0.95, 40)[:, None]
    return Job(
        "local Wasserstein fit, cross-validated; n = 200, 101 levels, 40 queries",
        lambda: fr.FrechetLocal(y, x, fr.Wasserstein(inputs.CLOSED_GRID)).fit().predict(new),
        RPeer("frechet", "LocDenReg", "local", {"x": x, "y": y, "grid": inputs.CLOSED_GRID, "new": new}),
        times_faster(100),
        gap=None,  # each side chooses its own bandwidth
    )


def pyriemann_mean(matrices, weights):
    from pyriemann.geometry.mean import mean_riemann

    return mean_riemann(matrices, sample_weight=weights)


def pot_mean(matrices, weights):
    from ot.gaussian import bures_wasserstein_barycenter

    return bures_wasserstein_barycenter(np.zeros(matrices.shape[:2]), matrices, weights)[1]


def matrix_mean(metric, d):
    name, peer_mean = {
        "affine_invariant": ("pyRiemann `mean_riemann`", pyriemann_mean),
        "bures": ("POT `bures_wasserstein_barycenter`", pot_mean),
    }[metric]
    x, y = inputs.covariances(200, d)
    weights = np.exp(0.5 * x[:, 0])  # positive, as the peers need
    weights /= weights.sum()
    return Job(
        f"weighted `{metric}` mean; 200 matrices of {d}×{d}",
        lambda: fr.SPD(metric).mean(y, weights),
        PythonPeer(name, partial(peer_mean, y, weights)),
        times_faster(2),
        tolerance=1e-6,
    )


def least_squares(by_formula):
    x, y = inputs.vectors(1_000_000, 20, 10)
    arguments = as_formula(x, y) if by_formula else (y, np.column_stack([np.ones(len(x)), x]))

    def coefficients_and_errors(model):
        results = model.fit()
        return results.params, results.bse

    def theirs():
        from statsmodels.multivariate.multivariate_ols import MultivariateLS

        build = MultivariateLS.from_formula if by_formula else MultivariateLS
        return coefficients_and_errors(build(*arguments))

    return Job(
        f"coefficients and errors (ours HC3), by {'formula' if by_formula else 'arrays'}; "
        "n = 10⁶, 20 predictors, 10 responses",
        lambda: coefficients_and_errors((fr.frechet_ols if by_formula else fr.FrechetOLS)(*arguments)),
        PythonPeer("statsmodels `MultivariateLS`", theirs),
        times_faster(4),
        gap=lambda ours, theirs: largest_difference(ours[0], theirs[0]),
    )


def long_data():
    frame = inputs.readings(10_000_000, 10_000)
    return Job(
        "raw readings to Wasserstein fitted values; 10⁷ readings, 10⁴ groups, 100 levels",
        lambda: fr.frechet_ols("glucose ~ age", frame, "wasserstein", by="patient").fit().fittedvalues,
        PythonPeer(
            "pandas `groupby().quantile()` alone",
            lambda: frame.groupby("patient")["glucose"].quantile(inputs.MIDPOINTS),
        ),
        times_faster(2),
        gap=lambda ours, theirs: largest_difference(np.mean(ours, axis=0), theirs.unstack().mean()),
        tolerance=1e-2,  # pandas interpolates between readings
    )


def large_summary(space, simulate, d):
    x, y = simulate(200, d)
    return Job(
        f"{space} fit and summary; 200 matrices of {d}×{d}, 3 predictors",
        lambda: str(fr.FrechetOLS(y, x, space).fit().summary()),
        None,
        at_most(10),
    )


def regularized():
    x, y = inputs.collinear_vectors(100, 30, 10)

    def partial_least_squares():
        from sklearn.cross_decomposition import PLSRegression
        from sklearn.model_selection import GridSearchCV

        grid = {"n_components": range(1, 11)}
        return (
            GridSearchCV(PLSRegression(), grid, cv=10, scoring="neg_mean_squared_error").fit(x, y).predict(x)
        )

    return Job(
        "`fit_regularized()` and predictions; n = 100, 30 predictors, 10 responses",
        lambda: fr.FrechetOLS(y, x).fit_regularized().predict(x),
        PythonPeer("scikit-learn PLS, 10 folds, 1 to 10 components", partial_least_squares),
        times_faster(2),
        gap=None,  # different estimators
    )


def import_time(statement):
    """With bytecode cached, as it is for an installed package."""
    environment = {**os.environ, "PYTHONDONTWRITEBYTECODE": ""}

    def start(code):
        job = partial(subprocess.run, [sys.executable, "-c", code], check=True, env=environment)
        job()
        return job

    return Job(
        f"start Python and `{statement}`",
        start(statement),
        PythonPeer("pandas and formulaic", start("import pandas, formulaic")),
        at_most_extra(0.15),
        gap=None,
    )


JOBS = {
    "wasserstein_small": partial(wasserstein, 100, factor=4),
    "wasserstein_large": partial(wasserstein, 10_000, factor=8),
    "isotonic_loop": isotonic_loop,
    "friso": friso,
    "summary": summary,
    "bands": bands,
    "log_cholesky": log_cholesky,
    "sphere": sphere,
    "local": local,
    "affine_3": partial(matrix_mean, "affine_invariant", 3),
    "affine_30": partial(matrix_mean, "affine_invariant", 30),
    "bures_3": partial(matrix_mean, "bures", 3),
    "bures_30": partial(matrix_mean, "bures", 30),
    "ols_arrays": partial(least_squares, by_formula=False),
    "ols_formula": partial(least_squares, by_formula=True),
    "long_data": long_data,
    "network": partial(large_summary, "network", inputs.networks, 100),
    "correlation": partial(large_summary, "correlation", inputs.correlations, 50),
    "regularized": regularized,
    "import": partial(import_time, "import frechetreg"),
    "import_all": partial(import_time, "from frechetreg import *"),
}
