"""All that we use of formulaic beyond its public names. Each is looked up when it is needed."""

import functools
import inspect
from collections.abc import Callable
from typing import Any

import formulaic
from formulaic.transforms import TRANSFORMS

from frechetreg.exceptions import UnavailableError

#: What a transform has learned from the training rows, such as a mean or knots.
State = dict[str, Any]

_MARK = "__is_stateful_transform__"


def _changed(what: str) -> UnavailableError:
    return UnavailableError(
        f"formulaic {formulaic.__version__} has changed {what}, which this formula needs. "
        'Run pip install "formulaic==1.2.*", or compute the terms as columns and use FrechetOLS.'
    )


def tokenize(formula: str) -> list[tuple[str, str]]:
    """Each token's kind and text."""
    try:
        from formulaic.parser.algos import tokenize

        return [(token.kind.value, token.token) for token in tokenize(formula)]
    except (ImportError, AttributeError) as error:
        raise _changed("its tokenizer") from error


def is_stateful(function: Any) -> bool:
    if not hasattr(TRANSFORMS["center"], _MARK):
        raise _changed("how it marks stateful transforms")
    return getattr(function, _MARK, False)


def stateful(function: Callable[..., Any]) -> Callable[..., Any]:
    """A function with a `state` argument, made a transform like formulaic's own."""

    @functools.wraps(function)
    def transform(*args: Any, _state: State | None = None, **options: Any) -> Any:
        return function(*args, state={} if _state is None else _state, **options)

    setattr(transform, _MARK, True)
    return transform


def run(transform: Callable[..., Any], state: State, learn: bool, /, *args: Any, **options: Any) -> Any:
    """The transform's values. Unless it is to `learn`, it must find all that it needs in `state`."""
    known = set(state)
    values = transform(*args, _state=state, **options)
    if not learn and set(state) != known:
        raise _changed("what its transforms remember")
    return values


def options_of(transform: Callable[..., Any], *args: Any, **options: Any) -> dict[str, Any]:
    """A call's arguments by name, defaults included, without its data and its state."""
    bound = inspect.signature(transform).bind_partial(*args, **options)
    bound.apply_defaults()
    return {name: value for name, value in list(bound.arguments.items())[1:] if name != "_state"}


def scaling_state(ddof: float, centre: Any, spread: Any) -> State:
    """For `center`, `scale` and `standardize`. None leaves a step out."""
    return {"ddof": ddof, "center": centre, "scale": spread}


def polynomial_state(shifts: Any, squared_norms: Any) -> State:
    """For `poly`: the terms of the orthogonal polynomials' three-term recurrence."""
    return {"alpha": dict(enumerate(shifts)), "norms2": dict(enumerate(squared_norms))}


def unwrap(result: Any) -> tuple[Any, Any]:
    """A transform's plain values, and the names of its columns or None."""
    if not isinstance(result, formulaic.FactorValues):
        return result, None
    try:
        return result.__wrapped__, result.__formulaic_metadata__.column_names
    except AttributeError as error:
        raise _changed("how it wraps a transform's values") from error
