"""Public names load on first use, from whichever is asked for first."""

import subprocess
import sys

import pytest

import frechetreg as fr

HEAVY = ("statsmodels", "sklearn", "matplotlib", "dask", "scipy.stats", "scipy.optimize")


@pytest.mark.parametrize("first", ["Sphere", "Prediction", "compare_fits", "change_point", "FrechetLocal"])
def test_any_name_can_come_first_and_none_loads_a_heavy_library(first):
    code = f"from frechetreg import {first}; from frechetreg import *; import sys; print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", code], check=True, capture_output=True, text=True).stdout
    assert not set(loaded.split()) & set(HEAVY)


def test_every_error_is_a_value_or_type_error():
    from frechetreg import exceptions

    errors = [item for item in vars(exceptions).values() if isinstance(item, type)]
    errors = [item for item in errors if issubclass(item, fr.FrechetError) and item is not fr.FrechetError]
    assert errors
    assert all(issubclass(error, ValueError | TypeError) for error in errors)
