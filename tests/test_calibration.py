"""A quick, seeded version of benchmarks/calibration.py, and the rate of Lemma 2.4."""

import numpy as np
import pytest
from calibration import COVERAGES, SIZES, label, simulate
from calibration_designs import Design

RUNS = 200
#: Three standard errors of a 5% rate over that many runs, in percentage points.
MARGIN = 300 * np.sqrt(0.05 * 0.95 / RUNS)
DESIGNS = [
    Design("Euclidean", "unequal", 100, 3),
    Design("Euclidean", "skewed errors", 200, 100),
    Design("Euclidean", "serial", 200, 3),
    Design("Wasserstein", "clusters", 200),
    Design("sphere", "weights", 60),
    Design("Euclidean", "equal", 300, 3, "multilabel"),
]


@pytest.mark.parametrize("design", DESIGNS, ids=label)
def test_defaults_hold_their_level_and_have_power(design):
    found = simulate(design, RUNS, population_size=30_000)
    assert found.pop("power", 100) > 15
    assert {"interval", "band", "ball"} <= set(found) <= {*COVERAGES, *SIZES}
    for measure, percentage in found.items():
        assert abs(percentage - (95 if measure in COVERAGES else 5)) < MARGIN, measure


@pytest.mark.filterwarnings("ignore:Θ retains")
@pytest.mark.parametrize("method", ["global", "multilabel", "denoised"])
@pytest.mark.parametrize("space", ["Euclidean", "sphere"])
def test_the_error_falls_as_the_root_of_n(rng, space, method):
    design = Design(space, "equal", 0, 2, method)
    limit = design.fit(rng, 200_000, 1.0, method).predict(design.query)
    errors = [
        np.mean(
            [
                np.square(design.fit(rng, n, 1.0, method).predict(design.query) - limit).sum()
                for _ in range(60)
            ]
        )
        for n in (200, 3200)
    ]
    # Sixty runs leave an error of about 0.04 in the exponent.
    assert np.log(errors[1] / errors[0]) / 2 / np.log(16) == pytest.approx(-0.5, abs=0.12)
