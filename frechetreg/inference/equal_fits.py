"""P-values for "these two fitted objects are the same"."""

from typing import Any

import numpy as np

from frechetreg.core.arrays import Array, squared_norms
from frechetreg.inference import reference
from frechetreg.inference.hypotheses import TermTests
from frechetreg.inference.influence import Fits, Mapped, differences
from frechetreg.inference.sandwich import Sandwich


def by_least_squares(tests: TermTests, first: Array, second: Array) -> Array:
    """(k,) for pairs of rows of the design, by the test that `anova` uses."""
    design = tests.on_coordinates.rule.design
    directions = (first - second) @ design.whitening[1:]
    lengths = np.sqrt(squared_norms(directions))
    pvalues, differ = np.ones(len(lengths)), lengths > 0
    spans = (directions[differ] / lengths[differ, None])[:, :, None]
    pvalues[differ] = tests.on_coordinates.pvalues(list(spans))
    return pvalues


def by_distance(first: Fits, second: Fits, sandwich: Sandwich) -> Array:
    """(k,) from the squared distance between the fits, matched to an F by its mean and variance.

    The first fit's influences are carried to the second, and subtracted there.
    """
    space, pvalues = first.sample.space, np.empty(len(first))
    for row in range(len(first)):
        mine: Any = first[row : row + 1]
        theirs, start = second[row : row + 1], mine.anchors

        def carried(vectors: Array, start: Array = start, end: Array = theirs.anchors[0]) -> Array:
            return space.transport(start.repeat(vectors.shape[1], axis=0), end, vectors[0])[None]

        difference = differences(Mapped(mine, carried, mine.width), theirs, False)  # type: ignore[arg-type]
        (match,), *_ = reference.unit_references(difference, [slice(1)], sandwich.covariance.dependence)
        square = squared_norms(space.log(theirs.anchors, start[None])).item()
        pvalues[row] = (
            match.pvalue(square) if match.mean != 0 else square < 1e-28 * squared_norms(start).item() + 1e-300
        )
    return pvalues
