"""What the curved metrics on matrices share as spaces."""

from collections.abc import Iterator

from frechetreg.arrays import Array
from frechetreg.groups import SHUFFLES, WINDOWS, Groups
from frechetreg.spaces.manifold import Manifold
from frechetreg.spaces.matrices import MatrixSpace, as_rows


class CurvedMatrices(MatrixSpace, Manifold):
    """A manifold whose points are the matrices' own entries."""

    def resized_groups(self, groups: Groups, size: int) -> Iterator[Array]:
        """Subsamples averaged as tangents: their entries would only average back to the whole group's."""
        whole = self.encode(as_rows(self.from_groups(groups)))
        total = sum(self.log(whole, points[:, None]) for points in super().resized_groups(groups, size))
        yield self.exp(whole, total / (SHUFFLES * WINDOWS))[:, 0]  # type: ignore[arg-type]
