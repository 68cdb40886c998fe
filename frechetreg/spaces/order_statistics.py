"""Empirical quantiles of many groups of readings."""

from collections.abc import Iterator

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from frechetreg.arrays import Array, chunks
from frechetreg.groups import Groups


def empirical_quantiles(groups: Groups, levels: Array) -> Array:
    """(G, M) quantiles of each group, as NumPy's method "inverted_cdf" gives them."""
    quantiles = np.empty((len(groups.sizes), len(levels)))
    for members, readings in sorted_groups(groups):
        quantiles[members] = readings[:, _ranks(readings.shape[1], levels)]
    return quantiles


def subsample_quantiles(groups: Groups, levels: Array, size: int) -> Array:
    """(G, M) mean of the empirical quantiles over all subsamples of `size` readings from each group."""
    ranks, columns = np.unique(_ranks(size, levels), return_inverse=True)
    blocks = list(sorted_groups(groups))
    expected = np.empty((len(groups.sizes), len(ranks)))
    for part in chunks(len(ranks), int(groups.sizes.max()) - size + 1, 2**17):
        law = None
        for members, readings in blocks:
            spare = readings.shape[1] - size
            if law is None or not law.serves(spare):
                law = _SkipLaw(ranks[part], size, spare)
            weights = law.weights(spare)
            candidates = sliding_window_view(readings, spare + 1, axis=1)
            for some in chunks(len(members), weights.size):
                expected[members[some], part] = np.vecdot(candidates[some, ranks[part]], weights)
            expected[members, part] /= weights.sum(axis=1)
    return expected[:, columns]


class _SkipLaw:
    """How many of the readings left out of a subsample lie below each of its order statistics.

    The law is negative hypergeometric. If every reading is kept with one probability, it is the product
    of two negative binomial laws, for the readings below and above, and these serve many group sizes.
    """

    def __init__(self, ranks: Array, size: int, spare: int) -> None:
        from scipy.special import gammaln

        self.size = size
        self.log_kept, self.log_skipped = np.log(np.array([size, spare + 0.5]) / (size + spare + 0.5))
        self.log_factorials = gammaln(np.arange(1.0, size + spare + 2))
        windows = sliding_window_view(self.log_factorials, spare + 1)
        shared = np.arange(spare + 1) * self.log_skipped - windows[0]

        def negative_binomial(kept: Array) -> Array:
            logs = windows[kept] + shared
            logs += (kept * self.log_kept - self.log_factorials[kept])[:, None]
            # The floor keeps products clear of subnormal numbers, which are slow.
            return np.exp(np.maximum(logs, -300, out=logs), out=logs)

        self.below = negative_binomial(ranks)
        self.above = negative_binomial(size - 1 - ranks)[:, ::-1].copy()

    def serves(self, spare: int) -> bool:
        """Whether the weights for a smaller group are still far above the floor."""
        whole, kept, skipped = self.log_factorials[[self.size + spare, self.size, spare]]
        return whole - kept - skipped + self.size * self.log_kept + spare * self.log_skipped > -200

    def weights(self, spare: int) -> Array:
        """(ranks, spare + 1) probabilities, each row up to a factor."""
        return self.below[:, : spare + 1] * self.above[:, -spare - 1 :]


def _ranks(size: int, levels: Array) -> Array:
    return np.maximum(np.ceil(size * levels).astype(int) - 1, 0)


def sorted_groups(groups: Groups) -> Iterator[tuple[Array, Array]]:
    """Positions (g,) and sorted readings (g, size) of groups of one size."""
    for members, readings in groups.by_size():
        block = readings[:, :, 0]
        block.sort(axis=1)
        yield members, block
