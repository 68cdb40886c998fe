"""Which rows matter most to a fit."""

import numpy as np
import pandas as pd
import scipy

from frechetreg.core.arrays import Array, squared_norms
from frechetreg.fitting.fit import Fit
from frechetreg.fitting.least_squares import GlobalRule
from frechetreg.fitting.scores import SATURATED


class Influence:
    """Leverage and Cook's distance of each row, in the space's own metric.

    Attributes
    ----------
    hat_matrix_diag : (n,) leverage of the predictors
    resid_distance : (n,) distance from each response to its fit
    resid_studentized : (n,) that distance over its expected size
    cooks_distance : a pair, as in statsmodels: the (n,) distances, and their p-values on the F scale.
        Both are NaN for a row with leverage 1, without which the fit isn't determined.
    """

    def __init__(self, fit: Fit[GlobalRule], index: pd.Index | None) -> None:
        block, design = fit.sample.rows.whole("get_influence"), fit.rule.design
        self._index, df_resid = index, len(block) - design.rank
        self.hat_matrix_diag: Array = squared_norms(design.orthonormal(block))
        self.resid_distance: Array = np.sqrt(fit.squared_residuals)
        squares = block.raw_weights * fit.squared_residuals
        slack = np.where(1 - self.hat_matrix_diag < SATURATED, np.nan, 1 - self.hat_matrix_diag)
        studentized = squares / slack / (squares.sum() / df_resid or 1.0)
        self.resid_studentized: Array = np.sqrt(studentized)
        cooks = studentized * self.hat_matrix_diag / slack / design.rank
        self.cooks_distance: tuple[Array, Array] = (cooks, scipy.special.fdtrc(design.rank, df_resid, cooks))

    def summary_frame(self) -> pd.DataFrame:
        """One line a row, in the data's order."""
        columns = {
            "cooks_d": self.cooks_distance[0],
            "hat_diag": self.hat_matrix_diag,
            "resid_distance": self.resid_distance,
            "standard_resid": self.resid_studentized,
        }
        return pd.DataFrame(columns, index=self._index)

    def most_influential(self, count: int = 5) -> pd.DataFrame:
        """The lines with the largest Cook's distances, after any row with leverage 1."""
        return self.summary_frame().sort_values("cooks_d", ascending=False, na_position="first").head(count)
