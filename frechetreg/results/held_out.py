"""What every estimator's results learn from rows that a fit has not seen."""

from typing import Any

from frechetreg.fitting.cross_validation import comparison


class HeldOut:
    def cv_error(
        self: Any,
        cv: Any = None,
        groups: Any = None,
        gap: int | None = None,
        seed: Any = 0,
        *,
        retune: bool = True,
    ) -> float:
        """Mean squared distance from each response to a fit made without it: `compare_fits` for one fit.

        Parameters
        ----------
        cv : int, scikit-learn splitter or (train, test) pairs of positions
            By default, the fit's own, or ten folds.
        groups : column name or array, optional
            Rows to hold out together. By default, the fit's `groups`, or else its clusters.
        gap : int, optional
            Hold out consecutive rows, and leave this many unused on each side. By default, the fit's
            `gap`, or else HAC's lags.
        seed : int
        retune : bool
            Repeat in each fold any tuning that was cross-validated. False keeps this fit's, and flatters it.
        """
        folds = self.fit.folds.overridden(cv, self.data.labels(groups), gap, seed)
        return float(comparison([self.fit], folds, retune)["cv_error"][0])
