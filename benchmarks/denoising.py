"""`fit_regularized()` with default settings against fit(), RidgeCV and cross-validated PLS.

    python benchmarks/denoising.py [--runs 30]

Each cell is the rival's mean error over ours, so above 1 is in our favour. In simulations the error is the
squared distance to the true mean on fresh rows; on real data it is the whole test error.
"""

import argparse
import warnings

import denoising_designs as designs
import numpy as np
from sklearn.cross_decomposition import PLSRegression
from sklearn.linear_model import LinearRegression, RidgeCV
from sklearn.model_selection import KFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import frechetreg as fr

ALPHAS = np.logspace(-6, 6, 49)
MAX_COMPONENTS = 20
WEATHER = "precip + visibility + wind_speed + temp + weekend + season"


def pls_path(x, y, fresh, count):
    """(count, k, q) predictions with 1, 2, ... components, which one fit gives since they are nested."""
    with warnings.catch_warnings(action="ignore"):
        pls = PLSRegression(count).fit(x, y)
    steps = pls.transform(fresh).T[:, :, None] * pls.y_loadings_.T[:, None]
    return y.mean(axis=0) + steps.cumsum(axis=0) * y.std(axis=0, ddof=1)


def pls(x, y, fresh):
    folds = list(KFold(10, shuffle=True, random_state=0).split(x))
    count = min(MAX_COMPONENTS, np.linalg.matrix_rank(x - x.mean(axis=0)), len(folds[0][0]) - 1)
    errors = sum(np.square(pls_path(x[a], y[a], x[b], count) - y[b]).sum(axis=(1, 2)) for a, b in folds)
    return pls_path(x, y, fresh, errors.argmin() + 1)[-1]


def by_sklearn(*steps):
    return lambda x, y, fresh: make_pipeline(*steps).fit(x, y).predict(fresh).reshape(len(fresh), -1)


#: Least squares is what fit() gives; with more predictors than rows, its minimum-norm answer stands in.
RIVALS = {
    "`fit()`": by_sklearn(LinearRegression(tol=1e-12)),
    "RidgeCV": by_sklearn(RidgeCV(ALPHAS)),
    "RidgeCV, scaled": by_sklearn(StandardScaler(), RidgeCV(ALPHAS)),
    "PLS": pls,
}


def ours(x, y, fresh):
    return fr.FrechetOLS(y, x).fit_regularized().predict(fresh)


def errors(x, y, fresh, truth):
    return [np.square(fit(x, y, fresh) - truth).sum(axis=1).mean() for fit in (ours, *RIVALS.values())]


def split(formula, frame, n):
    """Random splits of shipped data with n training rows."""
    rows = fr.frechet_ols(formula, frame).data.rows

    def draw(rng):
        train, test = np.split(rng.permutation(len(rows)), [n])
        return rows.exog[train], rows.points[train], rows.exog[test], rows.points[test]

    return draw


def real_data():
    data, meat = fr.datasets, "water + fat + protein ~ ."
    rows = fr.frechet_ols(meat, data.load_tecator()).data.rows
    birds = "bill_length_mm + bill_depth_mm + flipper_length_mm ~ species * sex + body_mass_g"
    events = "rain + fog + frost + windy ~ (temp + humidity + pressure)**2"
    outcomes = f"on_time + late + cancelled ~ {WEATHER}"
    usual = rows.exog[:129], rows.points[:129], rows.exog[129:], rows.points[129:]
    return {
        "Tecator, first 129 rows": lambda _: usual,
        "Tecator, 129 at random": split(meat, data.load_tecator(), 129),
        "Tecator, 50 at random": split(meat, data.load_tecator(), 50),
        "penguins, 60": split(birds, data.load_penguins(), 60),
        "flight delays, 120": split(f'cols("q_*") ~ {WEATHER}', data.load_flight_delays(), 120),
        "flight outcomes, 120": split(outcomes, data.load_flight_outcomes(), 120),
        "weather events, 100": split(events, data.load_weather_events(), 100),
        "storms, 100": split("x + y + z ~ (start_lat + start_lon + age)**2", data.load_storms(), 100),
    }


def space_errors(space, x, y, fresh, truth):
    model = fr.FrechetOLS(y, x, space)
    fits = model.fit_regularized(), model.fit()
    return [np.square(space.distance(fit.predict(fresh), truth)).mean() for fit in fits]


def report(title, rivals, draws, score, runs):
    print(f"\n| {title} | {' | '.join(rivals)} |\n{'|---' * (len(rivals) + 1)}|")
    for name, draw in draws.items():
        count = 1 if "first" in name else runs
        means = np.mean([score(*draw(np.random.default_rng([1, run]))) for run in range(count)], axis=0)
        print(f"| {name} | {' | '.join(f'{ratio:.2f}' for ratio in means[1:] / means[0])} |", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=30)
    runs = parser.parse_args().runs
    report("Development design (n, m, q)", RIVALS, designs.DEVELOPMENT, errors, runs)
    report("Held-out design (n, m, q)", RIVALS, designs.HELD_OUT, errors, 2 * runs // 3)
    report("Real data, training rows", RIVALS, real_data(), errors, runs // 3)
    spaces = {name: lambda rng, s=s, draw=draw: (s, *draw(rng)) for name, (s, draw) in designs.SPACES.items()}
    report("Space, collinear (n = 100, m = 30)", ["`fit()`"], spaces, space_errors, runs // 3)


if __name__ == "__main__":
    main()
