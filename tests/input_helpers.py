"""A small clean frame, and ways to compare fits to it."""

import numpy as np
import pandas as pd
from numpy.testing import assert_allclose


def clean_frame(n=60, seed=0):
    generator = np.random.default_rng(seed)
    frame = pd.DataFrame(
        {
            "x": generator.uniform(1, 5, n),
            "z": generator.normal(size=n),
            "k": generator.permutation(np.arange(n) % 3 + 1),
            "g": generator.permutation(np.resize(list("abc"), n)),
            "flag": generator.random(n) < 0.5,
            "w": generator.uniform(0.5, 2, n),
        }
    )
    frame["y1"] = frame.x + (frame.g == "b") + generator.normal(size=n)
    frame["y2"] = np.exp(frame.z / 2 + generator.normal(size=n) / 4)
    return frame


def answers(model, new):
    """Fitted values, and predictions with their errors at `new`."""
    results = model.fit()
    prediction = results.get_prediction(new)
    found = results.fittedvalues, results.predict(new), prediction.predicted_mean, prediction.se_mean
    return [np.asarray(each) for each in found]


def assert_same(model, new, reference, reference_new, tolerance=1e-9):
    for found, expected in zip(answers(model, new), answers(reference, reference_new), strict=True):
        assert np.isfinite(expected).all()
        assert_allclose(found, expected, rtol=tolerance, atol=tolerance)


def least_squares(design, response, new=None):
    """Predictions from an intercept and these columns, by NumPy alone."""

    def with_ones(columns):
        columns = [np.asarray(column, dtype=float) for column in columns]
        return np.column_stack([np.ones(len(columns[0])), *columns])

    response = np.asarray(response, dtype=float).reshape(len(response), -1)
    return with_ones(design if new is None else new) @ np.linalg.lstsq(with_ones(design), response)[0]
