"""The clusters, strata and sampling units that `cov_kwds` names."""

from typing import Any

import numpy as np
import pandas as pd

from frechetreg.core.arrays import Array, crossed_codes
from frechetreg.exceptions import InputError, listing
from frechetreg.inputs.alignment import Alignment
from frechetreg.inputs.model_data import ModelData
from frechetreg.inputs.tables import length


def cluster_labels(data: ModelData, groups: Any) -> list[Any]:
    """A label for each row, in each of the none, one or two ways that the rows are clustered."""
    if groups is None:
        return []
    ways = [groups]
    if len(getattr(groups, "shape", ())) == 2:
        ways = [groups[key] for key in groups.columns] if hasattr(groups, "columns") else list(groups.T)
    elif isinstance(groups, list | tuple) and 0 < len(groups) < min(len(data.rows), 5):
        ways = list(groups) if all(isinstance(way, str) or length(way) for way in groups) else ways
    if len(ways) > 2:
        raise InputError(f"cov_kwds['groups'] has {len(ways)} columns. Clusters are one-way or two-way.")
    return [data.labels(way) for way in ways]


def survey_design(data: ModelData, units: Any, strata: Any) -> tuple[Array, Array]:
    """Each kept row's sampling unit, and each unit's stratum. Units are numbered anew in each stratum.

    Units whose rows were all dropped stay in the design, as they do in a survey's subpopulation.
    """
    data.rows.whole("cov_type='survey'")
    align = data.align
    if not isinstance(align, Alignment):
        raise InputError("cov_type='survey' needs the data in memory. Call .compute() on it.")
    count, kept = align.selection.n, align.selection.kept

    def factorized(values: Any, what: str, default: Array) -> tuple[Array, pd.Index]:
        if values is None:
            return default, pd.Index(["the whole sample"])
        align(values, what)
        column = align.read(values, what)
        return (column if align.grouping is None else align.grouping.collapse(column, kept)).factorize()

    stratum, names = factorized(strata, "strata", np.zeros(count, dtype=int))
    unit = factorized(units, "groups", np.arange(count))[0].astype(int)
    known = (stratum >= 0) & (unit >= 0)
    unit[known] = crossed_codes(stratum[known], unit[known])
    stratum_of = np.zeros(unit[known].max() + 1, dtype=int)
    stratum_of[unit[known]] = stratum[known]
    unit = align.selection.take(unit)
    sizes, used = np.bincount(stratum_of), np.unique(stratum_of[unit])
    if len(lonely := used[sizes[used] == 1]):
        raise InputError(
            f"Stratum {listing(names[lonely])} has one sampling unit, which shows no variance. Merge it with "
            "a similar stratum."
        )
    return unit, stratum_of
