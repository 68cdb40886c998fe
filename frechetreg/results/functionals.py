"""Numbers computed from each object: named ones for distributions, or the user's function in any space."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from frechetreg.core.arrays import Array, as_floats
from frechetreg.core.readings import Grouped
from frechetreg.exceptions import InputError, listing
from frechetreg.spaces import Space
from frechetreg.spaces.distributions.functionals import NAMED, Functional

_CHOICES = (
    f"Use {listing(NAMED, len(NAMED))}, fr.quantile(level) or fr.share(lower, upper) for distributions, "
    "or in any space a function from a batch of objects to one number each."
)


class Functionals:
    """Several functionals as one function from (k, D) entries to (k, F) values."""

    def __init__(self, given: Sequence[Any], space: Space) -> None:
        if not given:
            raise InputError(f"No functional was given. {_CHOICES}")
        self.space = space
        self.each: list[Any] = [NAMED.get(f, f) if isinstance(f, str) else f for f in given]
        for f in self.each:
            if not (hasattr(space, "to_cdfs") if isinstance(f, Functional) else callable(f)):
                name = f.name if isinstance(f, Functional) else f
                raise InputError(f"The functional {name!r} is not known in {space!r}. {_CHOICES}")
        names = [str(getattr(f, "name", getattr(f, "__name__", "<"))) for f in self.each]
        self.names = [
            f"f{j}" if name.startswith("<") else f"{name} ({j})" if names.count(name) > 1 else name
            for j, name in enumerate(names, 1)
        ]
        self.bounds = np.array([getattr(f, "bounds", (-np.inf, np.inf)) for f in self.each], dtype=float).T

    def __call__(self, entries: Array) -> Array:
        return np.column_stack([self._of(j, entries) for j in range(len(self.each))])

    def _of(self, position: int, entries: Array) -> Array:
        f, name = self.each[position], self.names[position]
        if not len(entries):
            return np.empty(0)
        if isinstance(f, Functional):
            return f.of_quantiles(self.space, entries)
        values = as_floats(f(self.space.assemble(entries.copy())), f"What {name} returns")
        if values.shape not in ((len(entries),), (len(entries), 1)):
            raise InputError(
                f"{name} gave shape {values.shape} for a batch of {len(entries)} objects. It must give one "
                "number for each, as with axis=1."
            )
        return values.ravel()

    def of_responses(self, entries: Array, groups: Grouped | None) -> Array:
        """Named functionals come from each response's readings, where there are any."""
        if groups is None:
            return self(entries)

        def column(j: int, f: Any) -> Array:
            return groups.by_group(f.of_groups) if isinstance(f, Functional) else self._of(j, entries)

        return np.column_stack([column(j, f) for j, f in enumerate(self.each)])

    def checked(self, values: Array, what: str) -> Array:
        for name, count in zip(self.names, (~np.isfinite(values)).sum(axis=0), strict=True):
            if count:
                raise InputError(
                    f"{name} is not finite for {count:,} of the {what}. A Gini index needs a positive mean, "
                    "and a spread two readings."
                )
        return values
