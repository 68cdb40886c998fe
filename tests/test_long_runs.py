"""Long data that are large enough for the shortcuts in grouping."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import frechetreg as fr
from frechetreg.exceptions import InputError


@pytest.mark.parametrize("shuffled", [False, True])
@pytest.mark.parametrize("kind", [int, float, str])
def test_runs_and_small_integers_group_as_pandas_does(rng, shuffled, kind):
    key = np.repeat(3 * rng.integers(40, size=100), 60)
    frame = pd.DataFrame({"key": key.astype(kind), "x": key / 7, "y": rng.normal(size=len(key))})
    frame.loc[::50, "x"], frame.loc[::70, "y"] = np.nan, np.nan
    frame = frame.sample(frac=1, random_state=0) if shuffled else frame
    space = fr.Wasserstein([0.5], correct_bias=False)
    model, groups = fr.frechet_ols("y ~ x", frame, space, by="key"), frame.groupby("key")
    expected = groups["y"].quantile(0.5, interpolation="lower")
    assert_allclose(model.endog.loc[expected.index, 0.5], expected)
    assert_allclose(model.exog[:, 1], groups["x"].first().loc[model.endog.index])
    frame.loc[5001, "x"] = -1
    with pytest.raises(InputError, match="more than one value"):
        fr.frechet_ols("y ~ x", frame, space, by="key")
