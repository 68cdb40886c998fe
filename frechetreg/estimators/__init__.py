"""Estimators: each holds its settings, and learns a weight rule."""

from dataclasses import fields
from typing import Any

from frechetreg.estimators.auto import Auto
from frechetreg.estimators.friso.estimator import Friso
from frechetreg.estimators.huber import Huber
from frechetreg.estimators.knn import KNN
from frechetreg.estimators.local.estimator import Local
from frechetreg.estimators.nonlinear.forest import Forest
from frechetreg.estimators.nonlinear.index import Index
from frechetreg.estimators.nonlinear.kernel import Kernel
from frechetreg.estimators.shrinkage.estimators import PCR, Ridge, Spectral
from frechetreg.estimators.theta.estimators import Denoised, Global, Multilabel
from frechetreg.exceptions import InputError, check_choice, listing
from frechetreg.fitting.estimator import Estimator

BY_NAME: dict[str, Any] = {
    kind.__name__.lower(): kind
    for kind in (
        Auto,
        Global,
        Multilabel,
        Denoised,
        Spectral,
        Ridge,
        PCR,
        Friso,
        Local,
        KNN,
        Forest,
        Kernel,
        Index,
        Huber,
    )
}


def settings_of(name: str) -> list[str]:
    return [field.name for field in fields(BY_NAME[name])]


def as_estimator(estimator: Estimator | str, **settings: Any) -> Estimator:
    """An estimator from itself, or from its name and any settings."""
    if isinstance(estimator, Estimator):
        if settings:
            raise InputError(
                f"{listing(settings)} is no option of fit(). An Estimator holds its own settings."
            )
        return estimator
    check_choice("estimator", estimator, BY_NAME)
    for setting in settings.keys() - settings_of(estimator):
        owners = [name for name in BY_NAME if setting in settings_of(name)]
        belongs = f"belongs to method={owners[0]!r}, not" if owners else "is no setting of"
        raise InputError(f"{setting} {belongs} {estimator!r}. Change one of them.")
    return BY_NAME[estimator](**settings)
