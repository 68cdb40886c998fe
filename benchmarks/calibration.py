"""Coverage and size under default settings: python benchmarks/calibration.py [--runs N] [--jobs N] [word ...]

Words select the rows whose label holds all of them. Figures outside their goal are printed in bold.
"""

import argparse
import warnings
import zlib
from collections import defaultdict

import numpy as np
from calibration_designs import all_designs
from joblib import Parallel, delayed

import frechetreg as fr
from frechetreg.inference.hypotheses import Hypothesis

EFFECT = 1.0
COVERAGES = ["interval", "slope", "band", "ball", "new"]
SIZES = ["global", "term"]


def label(design):
    method = "" if design.method == "global" else f", {design.method}"
    width = f" q={design.width}" if design.width else ""
    return f"{design.space}{width}{method} | {design.scenario} | {design.n}"


def covered(edges, truth):
    """For each entry that has an interval of some width."""
    lower, upper = (np.asarray(edge) for edge in edges)
    return ((lower - 1e-9 <= truth) & (truth <= upper + 1e-9))[upper > lower]


def global_pvalue(results):
    # global_test() would also compute the statistic, which costs n² in a curved space.
    return results.tests.pvalues([Hypothesis([0, 1], [])])[0]


def one_run(design, rng, population, outcomes):
    truth = population.fit
    results = design.fit(rng, design.n, EFFECT, design.method)
    prediction = results.get_prediction(design.query)
    outcomes["interval"].append(covered(prediction.conf_int(), truth).mean())
    outcomes["band"].append(covered(prediction.conf_band(), truth).all())
    outcomes["ball"].append(prediction.contains(truth)[0])
    if results.space.flat:
        lower, upper = np.asarray(results.conf_int())[1::3].T
        outcomes["slope"].append(covered((lower, upper), np.asarray(population.params)[1]).mean())
    if design.method != "global":
        return
    sparingly = len(outcomes["term"]) % 8 == 0
    if sparingly and design.scenario != "by" and (not design.is_curved or design.n <= 200):
        x, y, _ = design.draw(rng, 100, EFFECT)
        fresh = results.get_prediction(x)
        outcomes["new"].append(
            np.mean(results.space.distance(fresh.predicted_mean, y) <= fresh.prediction_radius())
        )
    outcomes["term"].append(results.tests.pvalues([Hypothesis([1], [0])])[0] < 0.05)
    outcomes["global"].append(global_pvalue(design.fit(rng, design.n, 0.0)) < 0.05)
    if sparingly:
        outcomes["power"].append(global_pvalue(design.fit(rng, design.n, design.weak_effect)) < 0.05)


def simulate(design, runs, population_size=300_000):
    """Percentages by measure. The population values are those of one very large sample."""
    rng, outcomes = np.random.default_rng(zlib.crc32(label(design).encode())), defaultdict(list)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", fr.FrechetWarning)
        population = design.fit(rng, population_size, EFFECT, design.method)
        truth = Population(population, design.query)
        for _ in range(runs):
            one_run(design, rng, truth, outcomes)
    return {measure: 100 * np.mean(values) for measure, values in outcomes.items()}


class Population:
    def __init__(self, results, query):
        self.fit = np.asarray(results.predict(query))
        self.params = results.params if results.space.flat else None


def cell(design, measure, value):
    if value is None:
        return ""
    if measure == "power":
        return f"{value:.0f}"
    miss = (
        abs(float(f"{value:.1f}") - (95 if measure in COVERAGES else 5))
        > (2.5 if design.n < 200 else 1.5) + 1e-9
    )
    return f"**{value:.1f}**" if miss else f"{value:.1f}"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("words", nargs="*")
    parser.add_argument("--runs", type=int, default=2000)
    parser.add_argument("--jobs", type=int, default=1)
    arguments = parser.parse_args()
    designs = [d for d in all_designs() if all(word in f"{label(d)} " for word in arguments.words)]
    measures = [*COVERAGES, *SIZES, "power"]
    print(f"| response | design | n | {' | '.join(measures)} |\n|---|---|{'--:|' * (len(measures) + 1)}")
    running = Parallel(arguments.jobs, return_as="generator")(
        delayed(simulate)(d, arguments.runs) for d in designs
    )
    for design, found in zip(designs, running, strict=True):
        print(
            f"| {label(design)} | {' | '.join(cell(design, m, found.get(m)) for m in measures)} |", flush=True
        )


if __name__ == "__main__":
    main()
