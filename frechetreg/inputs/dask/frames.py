"""A formula's view of a Dask frame: the columns that it uses, and the arguments that go with them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import dask.dataframe as dd

from frechetreg.exceptions import InputTypeError
from frechetreg.inputs.alignment import Alignment
from frechetreg.inputs.dask.dask_internals import without_rows
from frechetreg.inputs.dask.partitions import Part, Partitions, is_name
from frechetreg.inputs.dask.tasks import StaysBehind
from frechetreg.inputs.tables import Table, name_of


@dataclass(frozen=True)
class Argument:
    """An argument such as `weights`: the column `name`, or else the input called `what`."""

    what: str
    name: Any = None

    def of(self, part: Part) -> Any:
        return part[self.what] if self.name is None else self.name


@dataclass(frozen=True)
class DaskSource(StaysBehind):
    """A Dask frame, the names of the columns to read, and arrays with a value for each of its rows."""

    frame: dd.DataFrame
    names: tuple[str, ...]
    arrays: Mapping[str, Any]

    @classmethod
    def of(cls, data: Any) -> "DaskSource":
        if not isinstance(data, dd.DataFrame):
            raise InputTypeError(
                f"data must be a Dask DataFrame, not a Dask {type(data).__name__}. Use FrechetOLS for arrays."
            )
        return cls(data.copy(), (), {})

    @property
    def empty(self) -> Table:
        """The frame's columns, with no rows."""
        return Table(without_rows(self.frame))

    def with_names(self, names: Sequence[str]) -> "DaskSource":
        return replace(self, names=(*self.names, *names))

    def with_argument(self, values: Any, what: str) -> tuple["DaskSource", Argument]:
        if not is_name(values):
            return replace(self, arrays={**self.arrays, what: values}), Argument(what)
        Alignment(0, None, self.empty).read(values, what)  # Raises if there is no such column.
        return self.with_names([str(values)]), Argument(what, values)

    def partitions(self) -> Partitions:
        names = set(map(name_of, self.names))
        used = [key for name, key in self.empty.keys.items() if name in names]
        return Partitions({"data": self.frame[used], **self.arrays})
