"""Refits that repeat whatever tuning was cross-validated, so that held-out rows have no say in it."""

from dataclasses import dataclass
from functools import singledispatch
from typing import Any

import numpy as np

from frechetreg.arrays import Array
from frechetreg.fitting import Fit
from frechetreg.folds import DEFAULT_FOLDS, Folds
from frechetreg.inference.conformal import out_of_fold_squares
from frechetreg.results.base import BaseResults
from frechetreg.results.linear import FrechetResults
from frechetreg.results.local import LocalResults
from frechetreg.results.regularized import RegularizedResults
from frechetreg.results.theta import cross_validate_directions
from frechetreg.weights.bandwidth import choose_bandwidth
from frechetreg.weights.linear import GlobalRule
from frechetreg.weights.local import LocalRule


@singledispatch
def retuned(results: BaseResults, positions: Array) -> Fit[Any]:
    """What the call that gave these results would give on some of the rows."""
    return results._fit.refit(positions)


@retuned.register
def _regularized(results: RegularizedResults, positions: Array) -> Fit[Any]:
    sample = results._fit.sample.select(positions)
    return Fit(sample, results._recipe.tune(sample, results._tuning_folds.within(positions)).rule)


@retuned.register
def _denoised(results: FrechetResults, positions: Array) -> Fit[Any]:
    fit: Fit[Any] = results._fit.refit(positions)
    if results.method != "denoised" or results._cv_errors is None:
        return fit
    count = int(cross_validate_directions(fit, _default_folds(results, positions)).argmin())
    return Fit(fit.sample, fit.rule.with_spectrum(fit.rule.spectrum.keeping(count)))


@retuned.register
def _local(results: LocalResults, positions: Array) -> Fit[Any]:
    if results.cv_curve is None:
        return results._fit.refit(positions)
    sample, folds = results._fit.sample.select(positions), _default_folds(results, positions)
    block, kernel = sample.coordinates.whole("A local fit"), results._fit.rule.kernel
    kept = GlobalRule.learn(block.with_points(block.points[:, :1])).design.kept[1:]
    independent = folds.groups is None and folds.gap is None
    tried, errors = choose_bandwidth(block, kept, kernel, None if independent else folds)
    return Fit(sample, LocalRule(block, tried[np.nanargmin(errors)], kernel))


def _default_folds(results: BaseResults, positions: Array) -> Folds:
    return results._folds(DEFAULT_FOLDS, None, None, 0).within(positions)


@dataclass(frozen=True)
class _Retuning(Fit[Any]):
    results: BaseResults

    def refit(self, positions: Array) -> Fit[Any]:
        return retuned(self.results, positions)


def held_out_squares(results: BaseResults, folds: Folds, retune: bool) -> Array:
    """(n,) squared distance from each response to a fit made without it; NaN where there is none."""
    fit = results._fit
    return out_of_fold_squares(_Retuning(fit.sample, fit.rule, results) if retune else fit, folds)
