"""What summaries and plots read of a fit."""

from collections.abc import Callable
from typing import Any, NamedTuple, Protocol

import pandas as pd

from frechetreg.core.arrays import Array
from frechetreg.core.entries import Entries
from frechetreg.fitting.fit import Fit
from frechetreg.fitting.rule import Findings
from frechetreg.inputs.model_data import ModelData


class TypicalFits(NamedTuple):
    """The Fréchet mean, and fits at typical predictor values.

    Attributes
    ----------
    entries : (k, D)
    errors : gives some entries' (k, s) standard errors, or None
    radii : (k,) of confidence balls where objects aren't numbers, or None
    """

    labels: list[str]
    entries: Array
    errors: Callable[[Entries], Array] | None
    radii: Array | None
    note: str


class Reportable(Protocol):
    data: ModelData
    fit: Fit[Any]
    method: str

    @property
    def findings(self) -> Findings: ...
    @property
    def space(self) -> Any: ...
    @property
    def frechet_mean(self) -> Any: ...
    @property
    def nobs(self) -> int: ...
    @property
    def has_errors(self) -> bool: ...
    @property
    def cv_curve(self) -> pd.DataFrame | None: ...
    def overview(self) -> tuple[dict[str, Any], dict[str, Any], list[str]]: ...
    def featured(self, limit: int, coordinates: bool = False, responses: Any = None) -> Entries: ...
    def typical_fits(self, alpha: float) -> TypicalFits: ...
    def diagnostics(self) -> pd.DataFrame: ...
    def prediction_at(self, exog: Array) -> Any: ...
