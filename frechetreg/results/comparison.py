"""Fits of any kind compared by cross-validated squared distance."""

import math
from collections.abc import Hashable, Mapping
from typing import Any

import numpy as np
import pandas as pd

from frechetreg.arrays import Array
from frechetreg.exceptions import InputError, InputTypeError, UnavailableError, warn
from frechetreg.folds import Folds
from frechetreg.inference.conformal import out_of_fold_squares
from frechetreg.results.base import BaseResults


def compare_fits(
    fits: Mapping[Any, BaseResults],
    cv: Any = None,
    groups: Any = None,
    gap: int | None = None,
    seed: Any = 0,
    *,
    retune: bool = True,
) -> pd.DataFrame:
    """Mean squared distance from each response to fits made without it, all on the same folds.

    Parameters
    ----------
    fits : dict of names and results
        Global, Θ, regularized or local fits to the same responses. Their predictors may differ.
    cv : int, scikit-learn splitter or (train, test) pairs of positions
        By default, that of the first fit with groups, or else with a splitter or pairs, or else the first's.
    groups : column name or array, optional
        Rows to hold out together. By default, those of the first fit that has any.
    gap : int, optional
        Hold out consecutive rows, and leave this many unused on each side. By default, the fits' largest.
    seed : int
    retune : bool
        Repeat in each fold any tuning that was cross-validated. False is about ten times faster, and
        flatters tuned fits.

    Returns
    -------
    DataFrame
        One row a fit, in the order given: `cv_error` and its standard error `se`, then the paired
        `difference` from the best fit and its `difference_se`. The errors allow for `groups` and `gap`.

    Examples
    --------
    >>> import frechetreg as fr
    >>> birds = fr.datasets.load_penguins().dropna()
    >>> formulas = {"species": "body_mass_g ~ species", "and sex": "body_mass_g ~ species + sex"}
    >>> fits = {name: fr.frechet_ols(formula, birds).fit() for name, formula in formulas.items()}
    >>> fr.compare_fits(fits)["cv_error"].idxmin()
    'and sex'
    """
    _check_comparable(fits)
    every = list(fits.values())
    if gap is None:
        gap = max((one._folds.gap for one in every if one._folds.gap is not None), default=None)
    leader = max(every, key=lambda one: (one._folds.labels is not None, one._folds.listed))
    folds = leader._folds_with(cv, groups, gap, seed)
    # Listed once, so that every fit meets the same folds even if `seed` is a generator or None.
    pairs = list(folds)
    squares = np.array(
        [out_of_fold_squares(one._fit, pairs, one._retuned if retune else one._fit.refit) for one in every]
    )

    known = ~np.isnan(squares).any(axis=0)
    if not known.any():
        raise UnavailableError("No held-out row can be predicted from the others. Use more folds.")
    if lost := np.count_nonzero(~known & ~np.isnan(squares).all(axis=0)):
        warn(
            f"Some of the fits cannot predict {lost:,} of the held-out rows, so all are scored without those."
        )
    squares, weights = squares[:, known], leader._fit.sample.block.raw_weights[known]
    weights, units = weights / weights.sum(), _independent_units(folds)[known]
    differences = squares - squares[(squares @ weights).argmin()]
    table = {
        "cv_error": squares @ weights,
        "se": _standard_errors(squares, weights, units),
        "difference": differences @ weights,
        "difference_se": _standard_errors(differences, weights, units),
    }
    return pd.DataFrame(table, index=pd.Index(list(fits), name="fit", tupleize_cols=False))


def _check_comparable(fits: Mapping[Hashable, BaseResults]) -> None:
    if (
        not isinstance(fits, Mapping)
        or not fits
        or not all(isinstance(f, BaseResults) for f in fits.values())
    ):
        raise InputTypeError(
            'compare_fits takes a dict of names and results, such as {"plain": model.fit()}.'
        )
    (name, first), *others = fits.items()
    mine = first._fit.sample.rows.whole("compare_fits")
    for other_name, other in others:
        theirs, both = other._fit.sample.rows.whole("compare_fits"), f"{name!r} and {other_name!r}"
        if len(mine) != len(theirs):
            raise InputError(
                f"{both} were fitted to {len(mine)} and {len(theirs)} rows. Drop incomplete rows before both."
            )
        if not (
            first.space.holds_same(mine.points, other.space, theirs.points)
            and np.allclose(_shares(mine), _shares(theirs), atol=0)
        ):
            raise InputError(
                f"{both}, in {first.space!r} and {other.space!r}, differ in their metric, responses or "
                "weights. Fit both in one space to the same rows, in order."
            )


def _shares(block: Any) -> Array:
    return block.raw_weights / block.raw_weights.sum()


def _independent_units(folds: Folds) -> Array:
    """(n,) codes for groups, for runs of rows much longer than the gap, or for single rows."""
    if folds.groups is not None:
        return pd.factorize(folds.groups)[0]
    return np.arange(folds.n) // (1 if folds.gap is None else max(2 * folds.gap, math.isqrt(folds.n)))


def _standard_errors(values: Array, weights: Array, units: Array) -> Array:
    """(k,) of the weighted means of (k, n) values."""
    totals = pd.DataFrame((weights * (values - (values @ weights)[:, None])).T).groupby(units).sum()
    return np.sqrt(len(totals) * totals.var().to_numpy())
