"""The list of messages for bad input. Each says what is wrong, where, and what to do."""

import numpy as np
import pandas as pd
import pytest
from input_helpers import clean_frame

import frechetreg as fr
from frechetreg.inputs.formula import parse_constraints

DATA = clean_frame().rename(index=lambda row: row + 100).assign(id=np.arange(60) // 6)
Y, X = DATA[["y1", "y2"]].to_numpy(), DATA[["x", "z"]].to_numpy()
SHORT = np.ones(7)


def standardised(values):
    return (values - values.mean()) / values.std()


def edited(name, value):
    """The data with one cell of row 103 changed."""
    return DATA.assign(**{name: [value if row == 103 else cell for row, cell in DATA[name].items()]})


def assert_says(action, phrases):
    with pytest.raises(fr.FrechetError) as caught:
        action()
    assert isinstance(caught.value, ValueError | TypeError)
    for phrase in phrases:
        assert phrase in str(caught.value)


FORMULAS = {
    "y1 + y2": ["needs a response, one ~", "'y1 + y2 ~ x1 + x2'"],
    "~ x": ["needs a response"],
    "y1 ~ np.log(x": ["unclosed bracket", "Close it"],
    "y1 ~ (x + z": ["cannot be read", "Join terms with"],
    "y1 ~ x +": ["'x +' cannot be read", "Join terms with"],
    "y1 ~ x z": ["'x z' cannot be read", "`backticks`"],
    "y1 - y2 ~ x": ["'y1 - y2' can only join responses with +", "I(y1 - y2)"],
    "y1 * y2 ~ x": ["'y1 * y2' can only join responses with +", "I(y1 - y2)"],
    ". ~ x": ["can only join responses", 'cols("pattern")'],
    "y1 + y1 ~ x": ["more than one column named 'y1'", "drop the duplicates"],
    "y1 + y2 ~ x + y2": ["'y2' is on both sides", "I(y1 - y2)"],
    "np.exp(y1) ~ center(y1)": ["'y1' is on both sides", "Remove it from one"],
    "y1 ~ . - typo": ["no column 'typo'", "I(y1 - y2)"],
    "y1 ~ x - z": ["removes a term that it does not have", "I(x1 - x2)"],
    "y1 ~ x + (x | g)": ["only random term is one intercept", "x | id + year"],
    "y1 ~ x / 2": ["has the number 2", "I(x / 2)"],
    "y1 ~ 'x'": ["has the text 'x'", "`backticks`"],
    "y1 ~ I(x^2)": ["^ is not a power", "I(x**2)"],
    "y1 ~ x - 1": ["always has an intercept", "Remove the - 1"],
    "y1 ~ 0": ["always has an intercept"],
    "y1 ~ Flag": ["no column 'Flag'", "Did you mean 'flag'?"],
    "y1 ~ factor(g)": ["'factor'", "is not known", "Write C(x)"],
    "y1 ~ C(a b)": ["C(a b) is not valid Python", "`backticks`"],
    "y1 ~ C(g, Treatment('d'))": ["do not fit its levels, 'a', 'b', 'c'", "Name one of those"],
    "y1 ~ C(g, levels=['a', 'b'])": ["level 'c', which is not listed", "Add it to levels="],
    "y1 ~ np.log(z)": ["np.log(z) is undefined or infinite in rows 10", "change the term"],
    "np.log(z) ~ x": ["np.log(z) is undefined or infinite in rows 10"],
    "y1 ~ center(np.log(z))": ["center(np.log(z)) is missing or infinite in rows 10"],
    "y1 ~ np.log(g)": ["np.log(g) cannot be evaluated", "'g' holds text", "pd.to_numeric"],
    "y1 ~ standardised(x)": ["standardised(x) in a row depends on the other rows", "center(x)"],
    "y1 ~ x.rank()": ["depends on the other rows", "a column of the data"],
    "y1 ~ pd.qcut(x, 3)": ["depends on the other rows"],
    "y1 ~ x.mean()": ["x.mean() does not give one value for each of the 60 rows"],
    "cols('q*') ~ x": ["cols('q*') matches no column", "the columns are 'x', 'z'"],
    "SHORT ~ x": ["'SHORT', from outside the data, has 7 rows where the data has 60"],
    "g ~ x": ["'g' holds text or categories where numbers are needed", "space='labels'"],
}


@pytest.mark.parametrize("formula", FORMULAS)
def test_formulas(formula):
    assert_says(lambda: fr.frechet_ols(formula, DATA), FORMULAS[formula])


FRAMES = {
    "a stray n/a": (
        edited("x", "n/a"),
        ["'x' holds numbers stored as text: 'n/a' in row 103", "pd.to_numeric", "C(x)"],
    ),
    "numbers as text": (
        DATA.astype({"x": str}),
        ["'x' holds numbers stored as text", "rows 100, 101", "C(x)"],
    ),
    "decimal commas": (DATA.assign(x="1,5"), ["'x' holds numbers stored as text: '1,5'", "decimal="]),
    "units": (DATA.assign(x=DATA.x.map("{:.2f} kg".format)), ["'x' holds numbers stored as text"]),
    "dates as text": (
        DATA.assign(x="2024-03-01"),
        ["'x' holds dates stored as text", "pd.to_datetime", "C(x)"],
    ),
    "a placeholder level": (edited("g", "?"), ["looks like a missing value: '?' in row 103", "na_values="]),
    "mixed case": (
        edited("g", "A"),
        ["differ from others only in case, spacing or punctuation: 'A' in row 103", "C(g)"],
    ),
    "a stray full stop": (edited("g", "a."), ["or punctuation: 'a.' in row 103", "Spell them alike"]),
    "full-width letters": (edited("g", "ａ"), ["or punctuation: 'ａ' in row 103"]),
    "text in the response": (
        edited("y2", "n/a"),
        ["'y2' holds text", "'n/a' at position 3", "pd.to_numeric"],
    ),
    "infinite predictor": (edited("x", np.inf), ["'x' is infinite in row 103", "replace it with NaN"]),
    "infinite response": (edited("y2", -np.inf), ["'y2' is infinite in row 103"]),
    "complex numbers": (edited("x", 1j), ["'x' must be real numbers", "Convert it"]),
    "other objects": (edited("x", {}), ["'x' holds values of type 'dict', 'float'", "Convert it"]),
    "ragged cells": (
        DATA.assign(y2=[[1.0] * k for k in DATA.k]),
        ["'y2'", "lengths 1, 2, 3", "from_samples"],
    ),
    "negative weight": (edited("w", -1.0), ["case weight is negative in row 103", "zero or more"]),
    "repeated name": (pd.concat([DATA, DATA.x], axis=1), ["more than one column named 'x'", "Rename"]),
    "nothing complete": (
        DATA.assign(x=np.nan),
        ["no rows left of 60: 'x' is missing in 60", "leave that variable out"],
    ),
    "no rows": (DATA[:0], ["no rows to fit", "Give at least one"]),
    "not a frame": (Y, ["data must be a pandas or polars DataFrame or a dict", "not a ndarray"]),
    "uneven dict": ({"x": [1, 2], "y1": [1, 2, 3]}, ["'x' has 2 values", "Give columns of one length"]),
    "wrong separator": (pd.DataFrame({"y1;y2;x;g;w": ["1;2"]}), ["Its only column is", "sep="]),
}


@pytest.mark.parametrize("case", FRAMES)
def test_frames(case):
    data, phrases = FRAMES[case]
    assert_says(lambda: fr.frechet_ols("y1 + y2 ~ x + g", data, weights="w"), phrases)


NEW_DATA = {
    "unseen level": (
        edited("g", "d"),
        ["g has the level 'd', which the fit did not see, in row 103", "'a', 'b', 'c'"],
    ),
    "unseen number": (edited("k", 9), ["C(k) has the level 9", "Use one of 1, 2, 3"]),
    "absent column": (DATA.drop(columns="z"), ["The new data has no column 'z'", "Its columns are"]),
    "text for numbers": (DATA.assign(z="1"), ["'z' held number values in the fit", "pd.to_numeric"]),
    "dates for numbers": (DATA.assign(z=pd.Timestamp(0)), ["the new data has date values"]),
    "infinity": (edited("z", np.inf), ["'z' is infinite in row 103"]),
    "log of a negative": (edited("w", -1.0), ["np.log(w) is undefined or infinite in row 103"]),
    "beyond a spline": (
        edited("x", 9.0),
        ["bs(x, df=4) is asked for values outside", 'extrapolation="extend"'],
    ),
    "an array": (X, ["The new data must be a pandas or polars DataFrame or a dict"]),
}


@pytest.mark.parametrize("method", ["predict", "get_prediction"])
@pytest.mark.parametrize("case", NEW_DATA)
def test_new_data(case, method):
    results = fr.frechet_ols("y1 ~ bs(x, df=4) + z + g + C(k) + np.log(w)", DATA).fit()
    new, phrases = NEW_DATA[case]
    assert_says(lambda: getattr(results, method)(new), phrases)


def fit(formula="y1 ~ x", data=DATA, space="euclidean", groups=None, **options):
    model = fr.frechet_ols(formula, data, space, **options)
    return model.fit() if groups is None else model.fit(cov_type="cluster", cov_kwds={"groups": groups})


def long(formula="y1 ~ 1", space="wasserstein", **options):
    return fit(formula, space=space, by="id", **options)


MANY = pd.DataFrame({"y": 0.0, "name": [f"person {row}" for row in range(20_000)]})
CALLS = {
    "missing=raise": (
        lambda: fit(data=edited("x", None), missing="raise"),
        ["'x' is missing in row 103", 'missing="drop"'],
    ),
    "unknown missing": (lambda: fit(missing="none"), ["missing='none' is not known", "'drop', 'raise'"]),
    "formula not text": (lambda: fit(Y), ["formula must be text", "FrechetOLS(endog, exog)"]),
    "weights name": (lambda: fit(weights="W"), ["weights='W' cannot be used", "Did you mean 'w'?"]),
    "weights length": (
        lambda: fit(weights=SHORT),
        ["weights has 7 values for 60 rows", "before any is dropped"],
    ),
    "weights index": (lambda: fit(weights=DATA.w[::-1]), ["index of weights", ".to_numpy()"]),
    "missing cluster": (
        lambda: fit(data=edited("id", None), groups="id"),
        ["is missing in row 103", "Fill it"],
    ),
    "a level for each row": (lambda: fit("y ~ name", MANY), ["20,000 × 19,999", "name has 20,000 levels"]),
    "decreasing quantiles": (
        lambda: fit("w + I(w + 1 - 9 * (y1 == 99)) ~ x", edited("y1", 99), "wasserstein"),
        ["row 103"],
    ),
    "not unit vectors": (lambda: fit("y1 + y2 ~ x", space="sphere"), ["rows 100, 101"]),
    "too few parts": (
        lambda: fit("y1 ~ x", space="gaussian"),
        ["needs 2 items on the left side", "means + covs"],
    ),
    "varying predictor": (
        lambda: long("y1 ~ x"),
        ["'x' takes more than one value in groups 0, 1", "its mean"],
    ),
    "varying weights": (lambda: long(weights="w"), ["'w' takes more than one value in groups 0, 1"]),
    "varying cluster": (lambda: long(groups="g"), ["'g' takes more than one value in groups"]),
    "unknown key": (lambda: fit(by="ID"), ["by='ID' cannot be used", "Did you mean 'id'?"]),
    "no long form": (
        lambda: long(space="euclidean"),
        ["cannot build its objects from readings", "aggregate"],
    ),
    "tiny group": (
        lambda: long("y1 + y2 ~ 1", "spd", data=edited("id", 77)),
        ["in group 77", "Drop or merge"],
    ),
    "NaN in arrays": (
        lambda: fr.FrechetOLS(Y, edited("z", np.nan)[["x", "z"]]),
        ["'z' is missing in row 103", 'missing="drop"'],
    ),
    "array lengths": (lambda: fr.FrechetOLS(Y, X[1:]), ["endog has 60 rows and exog has 59"]),
    "array indexes": (lambda: fr.FrechetOLS(DATA.y1, DATA.x[::-1]), ["index of exog", "Align them"]),
    "array axes": (lambda: fr.FrechetOLS(Y, X[:, :, None]), ["exog has shape (60, 2, 1)", "Give (n, m)"]),
    "text in exog": (
        lambda: fr.FrechetOLS(Y, DATA[["x", "g"]]),
        ["'g' holds text", "predictors in a formula"],
    ),
    "name without a frame": (
        lambda: fr.FrechetOLS(Y, X, weights="w"),
        ["needs a data frame", "Give an array"],
    ),
    "new array's width": (
        lambda: fr.FrechetOLS(Y, X).fit().predict(np.ones((4, 3))),
        ["shape (4, 3)", "(k, 2)"],
    ),
    "unknown coefficient": (
        lambda: parse_constraints("x + x2 = 0", ["x"]),
        ["'x2', which is not a coefficient", "Use 'x'"],
    ),
    "nonlinear hypothesis": (
        lambda: parse_constraints("x * z = 0", ["x", "z"]),
        ["not a linear equation", "Write it like"],
    ),
    "empty hypothesis": (lambda: parse_constraints("1 = 0", ["x"]), ["not a linear equation"]),
}


@pytest.mark.parametrize("case", CALLS)
def test_calls(case):
    assert_says(*CALLS[case])
