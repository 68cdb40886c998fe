"""What a formula costs beyond arrays, and long data against pandas' grouped quantiles."""

import time

import numpy as np
import pandas as pd

import frechetreg as fr


def least_times(jobs, repeats):
    """The least process time of each job in milliseconds, taking turns so that load affects all alike."""
    times = np.empty((repeats, len(jobs)))
    for repeat in range(repeats):
        for position, job in enumerate(jobs):
            start = time.process_time()
            job()
            times[repeat, position] = time.process_time() - start
    return 1000 * times.min(axis=0)


def report(job, rival, ours, theirs, repeats):
    formula, other = least_times([ours, theirs], repeats)
    print(f"| {job} | {formula:,.1f} | {rival} | {other:,.1f} | {formula / other:.2f} |", flush=True)


def plain_columns(n, m, q, repeats):
    generator = np.random.default_rng(0)
    exog, endog = generator.normal(size=(n, m)), generator.normal(size=(n, q))
    left, right = [f"y{j}" for j in range(q)], [f"x{j}" for j in range(m)]
    data = pd.DataFrame(dict(zip(left + right, [*endog.T, *exog.T], strict=True)))
    formula = f"{' + '.join(left)} ~ {' + '.join(right)}"
    report(
        f"n = {n:,}, {m} predictors, {q:,} responses",
        "arrays",
        lambda: fr.frechet_ols(formula, data).fit().bse,
        lambda: fr.FrechetOLS(endog, exog).fit().bse,
        repeats,
    )


def penguins():
    data = fr.datasets.load_penguins().dropna()
    endog = data[["bill_length_mm", "bill_depth_mm"]].to_numpy(float)
    exog = np.c_[pd.get_dummies(data[["species", "sex"]], drop_first=True), np.log(data.body_mass_g)]
    formula = "bill_length_mm + bill_depth_mm ~ species + sex + np.log(body_mass_g)"
    report(
        "penguins, two categories and a log",
        "arrays",
        lambda: fr.frechet_ols(formula, data).fit().bse,
        lambda: fr.FrechetOLS(endog, exog).fit().bse,
        50,
    )


def long_data(shuffled):
    generator = np.random.default_rng(0)
    patient = generator.integers(10**4, size=10**7)
    patient = patient if shuffled else np.sort(patient)
    age = generator.uniform(20, 80, 10**4)[patient]
    data = pd.DataFrame({"patient": patient, "age": age, "glucose": generator.normal(age, 10)})
    levels = (np.arange(100) + 0.5) / 100
    report(
        f"10⁷ readings in 10⁴ groups, {'shuffled' if shuffled else 'grouped'}",
        "`groupby().quantile()`",
        lambda: fr.frechet_ols("glucose ~ age", data, "wasserstein", by="patient").fit().params,
        lambda: data.groupby("patient").glucose.quantile(levels),
        3,
    )


if __name__ == "__main__":
    print("| Job | Formula (ms) | Against | Its time (ms) | Ratio |\n|---|--:|---|--:|--:|")
    penguins()
    plain_columns(200, 20, 10, 50)
    plain_columns(200, 2, 2000, 5)
    plain_columns(10**6, 20, 10, 5)
    long_data(shuffled=False)
    long_data(shuffled=True)
