"""Functions sent to workers, and their answers merged."""

import functools
import io
import pickle
from collections.abc import Callable
from typing import Any

import cloudpickle
from dask.delayed import Delayed, delayed

from frechetreg.core.arrays import is_dask

FAN_IN = 8


class StaysBehind:
    """Holds a task graph. A function that refers to one takes only its `stand_in` to the workers."""

    def stand_in(self) -> range:
        """What a task may ask of it, which is at most its length."""
        return range(0)


class _Pickler(cloudpickle.Pickler):
    def reducer_override(self, obj: Any) -> Any:
        if isinstance(obj, StaysBehind):
            return range, (len(obj.stand_in()),)
        if is_dask(obj):  # Such as the lazy fitted values that results keep.
            return range, (0,)
        return super().reducer_override(obj)


def ship(function: Callable[..., Any]) -> Delayed:
    """A copy of the function as one node of a graph, however many tasks call it."""
    buffer = io.BytesIO()
    _Pickler(buffer).dump(function)
    return delayed(_Shipped(buffer.getvalue()), traverse=False)


class _Shipped:
    """Dask copies and moves bytes more cheaply than the closure that they hold."""

    def __init__(self, payload: bytes) -> None:
        self.payload, self.function = payload, None

    def __reduce__(self) -> tuple[Any, ...]:
        return _Shipped, (self.payload,)

    def run(self, *arguments: Any) -> Any:
        function = self.function = self.function or pickle.loads(self.payload)
        return function(*arguments)


def apply(shipped: _Shipped, *arguments: Any) -> Any:
    return shipped.run(*arguments)


def call(shipped: Delayed, *arguments: Any) -> Delayed:
    """A task that calls a function from `ship`."""
    return delayed(apply, pure=False)(shipped, *arguments)


def merged(answers: list[Delayed], merge: Callable[[Any, Any], Any]) -> Any:
    """Compute the answers and merge them on the workers, in order, as a tree."""
    shipped = ship(lambda *some: functools.reduce(merge, some))
    while len(answers) > 1:
        answers = [call(shipped, *answers[at : at + FAN_IN]) for at in range(0, len(answers), FAN_IN)]
    return answers[0].compute()
