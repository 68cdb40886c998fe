"""Frames cut at random, and comparisons of two fits."""

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest


@pytest.fixture(autouse=True)
def synchronous():
    with dask.config.set(scheduler="synchronous"):
        yield


def edges(n, seed):
    """Cuts that leave a partition with a single row, and two empty ones anywhere."""
    rng = np.random.default_rng(seed)
    cut = rng.integers(1, n - 1)
    cuts = [0, cut, cut + 1, n]
    return np.sort([*cuts, *rng.choice(cuts, 2)])


def cut_frame(frame, seed=0):
    cuts = edges(len(frame), seed)
    return dd.from_map(lambda j: frame.iloc[cuts[j] : cuts[j + 1]], range(len(cuts) - 1), meta=frame.iloc[:0])


def cut_array(array, seed=0):
    return da.from_array(array, chunks=(tuple(np.diff(edges(len(array), seed))), *[2] * (array.ndim - 1)))


def cases(n=120, seed=0):
    """Sorted by `g`, so that no partition has every level, and with gaps."""
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame(
        {
            "x": np.sort(rng.normal(50, 3, n)),
            "z": rng.exponential(size=n),
            "g": np.sort(rng.choice(["a", "b", "c"], n))[::-1],
            "k": rng.integers(0, 3, n),
            "day": pd.Timestamp("2020-01-01") + pd.to_timedelta(rng.integers(0, 900, n), "D"),
            "w": rng.uniform(0.5, 2, n),
            "site": rng.choice([f"s{j}" for j in range(15)], n),
        },
        index=pd.Index(np.arange(n) * 2 + 1000, name="id"),
    )
    frame["y1"] = 0.1 * frame.x + rng.normal(size=n) * frame.z
    frame["y2"] = frame.z + (frame.g == "b") + rng.normal(size=n)
    for name, value in (("x", np.nan), ("y2", np.nan), ("g", None), ("w", 0.0)):
        frame.loc[rng.choice(frame.index, 3), name] = value
    return frame


def assert_same(found, expected):
    found = found.compute() if dask.is_dask_collection(found) else found
    assert type(found) is type(expected) or np.isscalar(expected)
    if isinstance(expected, tuple):
        for pair in zip(found, expected, strict=True):
            assert_same(*pair)
        return
    for mine, theirs in zip(getattr(found, "axes", ()), getattr(expected, "axes", ()), strict=True):
        assert list(mine) == list(theirs)
    assert np.shape(found) == np.shape(expected)
    np.testing.assert_allclose(np.asarray(found, float), np.asarray(expected, float), rtol=1e-8, atol=1e-12)


def assert_same_fit(found, expected, names=("params", "bse")):
    assert found.nobs == expected.nobs
    for name in names:
        assert_same(getattr(found, name), getattr(expected, name))


def assert_same_inference(found, expected):
    assert_same_fit(found, expected, ("params", "bse", "pvalues", "rsquared", "frechet_mean"))
    assert_same(found.anova(), expected.anova())
    assert_same(found.theta.table, expected.theta.table)
    assert str(found.summary()) == str(expected.summary())
