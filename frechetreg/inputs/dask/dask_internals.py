"""All that we use of Dask beyond its public names. Each is looked up when it is needed."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import dask
import dask.dataframe as dd

from frechetreg.exceptions import UnavailableError


@contextmanager
def _relying_on(what: str) -> Iterator[None]:
    try:
        yield
    except (ImportError, AttributeError) as error:
        raise UnavailableError(
            f"Dask {dask.__version__} has changed {what}, which is needed to work partition by partition. "
            "Install an earlier Dask, or call .compute() on the data."
        ) from error


def without_rows(frame: Any) -> Any:
    """An empty pandas frame with the columns, types and index of a Dask one."""
    with _relying_on("how a frame describes its columns"):
        return frame._meta


def are_co_aligned(first: Any, second: Any) -> bool:
    """Whether both are frames or Series that derive from one, partition by partition."""
    if not all(isinstance(each, dd.DataFrame | dd.Series) for each in (first, second)):
        return False
    with _relying_on("how it tells that frames share their partitions"):
        from dask.dataframe.dask_expr._expr import are_co_aligned

        return are_co_aligned(first.expr, second.expr)
