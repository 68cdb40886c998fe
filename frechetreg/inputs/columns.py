"""One variable, whatever container and dtype it came in."""

from collections.abc import Collection, Hashable, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any, Literal

import narwhals as nw
import numpy as np
import pandas as pd

from frechetreg.core.arrays import Array, any_in_row, as_dense, as_floats, is_sparse, refuse_dask, stack
from frechetreg.exceptions import InputTypeError, listing, refuse_rows
from frechetreg.inputs.categories import as_typed, from_dictionary
from frechetreg.inputs.cells import aligned
from frechetreg.inputs.text import not_numbers, tidy_text

Kind = Literal["number", "boolean", "text", "category", "date", "duration", "object"]

UNSEEN = "which the fit did not see"
_NUMBER_CELLS = {"floating", "integer", "mixed-integer-float", "decimal", "empty"}


@dataclass(frozen=True)
class Column:
    """A value for each row. It may share memory with the caller's data.

    Attributes
    ----------
    values : (n, ...) float64, or a one-dimensional array of the kind's own type
    labels : names along the second axis, if there are any
    lacks_zone : for dates, that they came with several UTC offsets, so their local times are not known
    """

    name: str
    kind: Kind
    values: Any
    labels: Sequence[Hashable] | None = None
    lacks_zone: bool = False

    def __len__(self) -> int:
        return len(self.values)

    @property
    def is_categorical(self) -> bool:
        return self.kind in ("text", "category")

    @property
    def is_float(self) -> bool:
        return isinstance(self.values, np.ndarray) and self.values.dtype.kind == "f"

    def take(self, rows: Array | None) -> "Column":
        """The rows at these positions; all of them for None."""
        return self if rows is None else replace(self, values=self.values[rows])

    def missing(self) -> Array:
        """(n,) booleans."""
        return any_in_row(np.asarray(pd.isna(self.values)))

    def known(self) -> "Column":
        """Without the rows that are missing."""
        absent = self.missing()
        return self.take(~absent if absent.any() else None)

    def numbers(self) -> Array:
        """Float64 values, with dates and durations in days."""
        values = self.values
        if self.kind == "date":
            values = values.to_timestamp() if isinstance(values, pd.PeriodIndex) else values
            values = values - pd.Timestamp("1970-01-01", tz=values.tz and "UTC").as_unit("s")
        if self.kind in ("date", "duration"):
            return values.to_numpy() / np.timedelta64(1, "D")
        if self.is_categorical and self.missing().all():
            return np.full(len(self), np.nan)
        if self.is_categorical:
            raise InputTypeError(not_numbers(self.name, values))
        if self.kind == "object":
            raise InputTypeError(self._describe_cells())
        if isinstance(values, np.ndarray):
            return values.astype(float, copy=False)
        return values.to_numpy(dtype=float, na_value=np.nan)

    def for_code(self) -> Any:
        """A private copy for users' code. Integers become floats, which do not overflow."""
        values = self.values
        if self.kind == "number":
            numbers = np.array(self.numbers())
            if numbers.ndim == 2 and self.labels is not None:
                return pd.DataFrame(numbers, columns=list(self.labels), copy=False)
            return pd.Series(numbers, name=self.name, copy=False) if numbers.ndim == 1 else numbers
        if self.kind == "text":
            values = np.asarray(values, dtype=object)
        elif self.kind == "boolean" and not self.missing().any():
            values = np.asarray(values, dtype=bool)
        return pd.Series(values, name=self.name, copy=True)

    def factorize(self) -> tuple[Array, pd.Index]:
        """(n,) codes, -1 where missing, and the levels that occur, sorted or in their declared order."""
        if self.values.ndim > 1 or self.kind == "object":
            raise InputTypeError(f"{self.name!r} cannot be used as categories. Give it one label a row.")
        if self.is_categorical:
            codes, levels = self.values.codes, self.values.categories
            used = np.zeros(len(levels) + 1, dtype=bool)
            used[codes] = True
            if not used[:-1].all():
                codes, levels = np.append(np.cumsum(used[:-1]) - 1, -1)[codes], levels[used[:-1]]
        else:
            codes, found = pd.factorize(self.values, sort=True)
            levels = pd.Index(found)
        if levels.dtype.kind == "f":
            merged, numbers = pd.factorize(as_typed(levels))
            codes = codes if len(numbers) == len(levels) else np.append(merged, -1)[codes]
            # Whole numbers turn into floats when one of them is missing.
            is_whole = ((np.abs(numbers) < 2**53) & (numbers == np.round(numbers))).all()
            levels = pd.Index(numbers.astype(np.int64) if is_whole else numbers)
        return codes, levels

    def positions_among(
        self, levels: Iterable[Any], fault: str = UNSEEN, remedy: str = "Use one of"
    ) -> Array:
        """(n,) each value's position in `levels`, -1 where missing. Any other value is refused."""
        codes, seen = self.factorize()
        known = {level: position for position, level in enumerate(levels)}
        found = np.array([*(known.get(level, -1) for level in seen.tolist()), -1])
        if (unseen := found[:-1] < 0).any():
            problem = f"{self.name} has the level {listing(seen[unseen])}, {fault},"
            refuse_rows((codes >= 0) & unseen[codes], problem, f"{remedy} {listing(known, 10)}.")
        return found[codes]

    def unit_note(self) -> tuple[str, ...]:
        """What a summary should say of this column's unit."""
        origin = {"date": " since 1970-01-01", "duration": ""}.get(self.kind)
        return () if origin is None else (f"{self.name} is measured in days{origin}.",)

    def _describe_cells(self) -> str:
        cells = self.values[~self.missing()]
        if all(isinstance(cell, list | tuple) or getattr(cell, "ndim", 0) for cell in cells):
            sizes = sorted({np.shape(cell)[0] if is_sparse(cell) else len(cell) for cell in cells})
            if len(sizes) == 1:
                return f"The cells of {self.name!r} hold text or ragged rows. Give real numbers of one shape."
            return (
                f"The cells of {self.name!r} must be numbers of one shape, but have lengths "
                f"{listing(sizes)}. For samples, use fr.Wasserstein().from_samples(...) first."
            )
        types = sorted({type(cell).__name__ for cell in cells})
        return f"{self.name!r} holds values of type {listing(types)}. Convert it to real numbers or text."


#: Variables by name.
Columns = Mapping[str, Column]


def as_column(values: Any, name: str) -> Column:
    """Read a pandas, polars, Arrow, NumPy or sparse container, or a list, with one entry a row."""
    if isinstance(values, pd.Series) and isinstance(values.dtype, np.dtype | pd.SparseDtype):
        values = values.to_numpy()
    if hasattr(values, "as_quat"):  # SciPy's Rotation
        values = values.as_matrix()
    if isinstance(values, np.ndarray):
        return _from_numpy(values, name)
    if isinstance(values, pd.Series):
        return _from_pandas(values, name)
    if isinstance(values, pd.Index | pd.api.extensions.ExtensionArray):
        return as_column(pd.Series(values, copy=False), name)
    if isinstance(values, list | tuple | range):
        return _from_cells(np.fromiter(values, dtype=object, count=len(values)), name)
    if isinstance(values, pd.DataFrame):
        if all(isinstance(dtype, np.dtype) and dtype.kind in "biuf" for dtype in set(values.dtypes)):
            return Column(name, "number", values.to_numpy(dtype=float), list(values.columns))
        return _side_by_side(name, list(values.items()), len(values))
    if is_arrow_array(values):
        return _from_arrow(values, name)
    refuse_dask(values, repr(name))
    foreign = nw.from_native(values, eager_only=True, allow_series=True, pass_through=True)
    if isinstance(foreign, nw.Series):
        return _from_narwhals(foreign, name)
    if isinstance(foreign, nw.DataFrame):
        return _side_by_side(name, [(label, values[label]) for label in foreign.columns], len(foreign))
    if is_sparse(values):
        return _from_numpy(as_dense(values, repr(name)), name)
    if hasattr(values, "__array__"):
        return _from_numpy(np.asarray(values), name)
    raise InputTypeError(
        f"{name!r} must have a value for each row, but is a {type(values).__name__}. "
        "Give an array, a list or a Series."
    )


def is_arrow_array(values: Any) -> bool:
    """Whether this is a pyarrow array, chunked or not, found without importing pyarrow."""
    return hasattr(type(values), "to_pylist") and hasattr(values, "type")


def as_cells(values: Any, name: str) -> Column:
    """Arbitrary objects left as they are, one a row."""
    is_numbers = isinstance(values, np.ndarray) and values.dtype.kind in "biuf"
    if is_arrow_array(values):
        values = values.to_pylist()
    if is_numbers or is_sparse(values) or hasattr(values, "columns") or not isinstance(values, Collection):
        return as_column(values, name)
    cells = values.to_list() if hasattr(values, "to_list") else list(values)
    return Column(name, "object", np.fromiter(map(_unnested, cells), dtype=object, count=len(cells)))


def _unnested(cell: Any) -> Any:
    """Parquet gives a matrix back as an array of its rows."""
    holds_objects = isinstance(cell, np.ndarray) and cell.dtype == object
    if holds_objects and isinstance(next(cell.flat, None), np.ndarray):
        with suppress(ValueError):
            return as_dense(cell, "A cell")
    return cell


def _from_numpy(array: Array, name: str) -> Column:
    if type(array) is np.ndarray and array.dtype == float and array.ndim:
        return Column(name, "number", array)
    if isinstance(array, np.ma.MaskedArray):
        filler = np.nan if array.dtype.kind in "biuf" else None
        array = np.where(np.ma.getmaskarray(array), filler, array.data)  # type: ignore[arg-type]
    array, kind = np.asarray(array), array.dtype.kind
    if array.ndim == 0:
        raise InputTypeError(f"{name!r} is a single value. Give one for each row.")
    if array.ndim > 1 and kind == "O":
        array = np.where(pd.isna(array), np.nan, array)
    if array.ndim > 1 or kind in "fc":
        return Column(name, "number", as_floats(array, repr(name)))
    if kind in "biu":
        return Column(name, "boolean" if kind == "b" else "number", array)
    if kind == "M":
        return Column(name, "date", pd.DatetimeIndex(array))
    if kind == "m":
        return Column(name, "duration", pd.TimedeltaIndex(array))
    return _from_cells((array.astype(str) if kind == "S" else array).astype(object, copy=False), name)


def _from_pandas(series: pd.Series, name: str) -> Column:
    dtype = series.dtype
    if isinstance(dtype, pd.CategoricalDtype):
        values = series.array
        if dtype.categories.inferred_type == "string":
            values = tidy_text(values.codes, dtype.categories.tolist(), dtype.ordered)
        elif dtype.categories.dtype.kind == "f":
            values = values.rename_categories(as_typed(dtype.categories))
        return Column(name, "category", values)
    if isinstance(dtype, pd.PeriodDtype | pd.DatetimeTZDtype):
        return Column(name, "date", pd.Index(series.array))
    if dtype.kind == "f":
        return Column(name, "number", series.to_numpy(dtype=float, na_value=np.nan))
    if dtype.kind in "biu":
        values = series.array if series.hasnans else series.to_numpy(dtype=dtype.numpy_dtype)
        return Column(name, "boolean" if dtype.kind == "b" else "number", values)
    if isinstance(dtype, pd.ArrowDtype) and str(dtype.pyarrow_dtype) not in ("string", "large_string"):
        return _from_arrow(series.array.__arrow_array__(), name)
    if dtype.type is str:
        return _from_text(series.array, name)
    return _from_cells(series.to_numpy(dtype=object, na_value=None), name)


def _from_arrow(array: Any, name: str) -> Column:
    if hasattr(array.type, "index_type"):
        return as_column(from_dictionary(array, name), name)
    return as_column(array.to_pandas(integer_object_nulls=True), name)


def _side_by_side(name: str, columns: list[tuple[Hashable, Any]], n: int) -> Column:
    """A frame's columns as one matrix. A lone column with an array in each cell keeps its shape."""
    arrays = [as_column(cells, str(label)).numbers() for label, cells in columns]
    if all(array.ndim == 1 for array in arrays):
        return Column(name, "number", stack(arrays, n), [label for label, _ in columns])
    if len(arrays) > 1:
        raise InputTypeError(f"{name!r} has arrays in the cells of one column. Give that column alone.")
    return Column(name, "number", arrays[0])


def _from_narwhals(series: Any, name: str) -> Column:
    dtype = series.dtype
    if dtype in (nw.String, nw.Categorical, nw.Enum):
        text = series.cast(nw.String)
        levels = list(dtype.categories) if dtype == nw.Enum else sorted(text.drop_nulls().unique().to_list())
        codes = np.full(len(series), -1)
        if levels:
            numbered = text.replace_strict(levels, list(range(len(levels))), return_dtype=nw.Int32)
            codes = numbered.fill_null(-1).to_numpy()
        if dtype == nw.String:
            return Column(name, "text", tidy_text(codes, levels, sort=True))
        return Column(name, "category", tidy_text(codes, levels, dtype == nw.Enum))
    if dtype == nw.Datetime and dtype.time_zone:
        moments = pd.DatetimeIndex(series.dt.convert_time_zone("UTC").dt.replace_time_zone(None).to_numpy())
        return Column(name, "date", moments.tz_localize("UTC").tz_convert(dtype.time_zone))
    if dtype.is_integer() and series.null_count():
        masked = pd.arrays.IntegerArray(series.fill_null(0).to_numpy(), series.is_null().to_numpy())
        return Column(name, "number", masked)
    if dtype.is_nested():
        return as_column(series.to_list(), name)
    return _from_numpy(series.to_numpy(), name)


def _from_text(values: Any, name: str) -> Column:
    codes, levels = pd.factorize(values)
    return Column(name, "text", tidy_text(codes, levels.tolist(), sort=True))


def _from_cells(cells: Array, name: str) -> Column:
    """Python objects, by what they turn out to be."""
    if pd.api.types.infer_dtype(cells) == "string":
        return _from_text(cells, name)
    absent = pd.isna(cells)
    present = cells[~absent]
    held = pd.api.types.infer_dtype(present)
    if held in ("integer", "boolean"):
        typed = pd.array(np.where(absent, None, cells))  # type: ignore[call-overload]
        if typed.dtype.kind in "biu":
            return _from_pandas(pd.Series(typed), name)
    if held in ("date", "datetime", "datetime64", "period"):
        zones = {str(getattr(cell, "tzinfo", None)) for cell in present}
        if len(zones) > 1 and "None" in zones:
            raise InputTypeError(f"{name!r} has times with and without a time zone. Give all of them one.")
        dates = pd.PeriodIndex(cells) if held == "period" else pd.to_datetime(cells, utc=len(zones) > 1)
        return Column(name, "date", dates, lacks_zone=len(zones) > 1)
    if held in ("timedelta", "timedelta64"):
        return Column(name, "duration", pd.to_timedelta(cells))
    if held not in _NUMBER_CELLS and any(isinstance(cell, str) for cell in present):
        return _from_text(np.where(absent, None, np.frompyfunc(str, 1, 1)(cells)), name)  # type: ignore[call-overload]
    if len(present) and hasattr(present[0], "as_quat"):
        present = np.array([cell.as_matrix() for cell in present])
    if held in ("interval", "time"):
        return Column(name, "category", pd.Categorical(cells))
    present = aligned(present)
    try:
        numbers = as_floats(present, name)
    except (TypeError, ValueError):
        return Column(name, "object", cells)
    if absent.any():
        numbers, known = np.full((len(cells), *numbers.shape[1:]), np.nan), numbers
        numbers[~absent] = known
    return Column(name, "number", numbers, _shared_labels(present))


def _shared_labels(cells: Array) -> list[Hashable] | None:
    """The column names of cells that are frames, or the index of cells that are Series."""
    if not len(cells) or not all(isinstance(cell, pd.Series | pd.DataFrame) for cell in cells):
        return None
    labels = cells[0].axes[-1]
    others = [cell.axes[-1] for cell in cells if not cell.axes[-1].equals(labels)]
    if not others:
        return list(labels)
    if labels.inferred_type == "string" or any(set(other) == set(labels) for other in others):
        raise InputTypeError("The cells have other labels than the first. Reindex them alike.")
    return None
