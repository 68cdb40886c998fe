"""The paper's denoising in a kernel's features: weak directions of the cross-covariance are cut."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
import scipy

from frechetreg.core.arrays import Array, chunks
from frechetreg.core.rows import Block, Rows
from frechetreg.estimators.nonlinear.ridge import PENALTIES, Basis, RidgePath, Smoother, kernel
from frechetreg.estimators.nonlinear.task import FOLDS, NonlinearRule, Task

#: This share of the total noise is added in every direction, so that none counts only for being quiet.
NOISE_FLOOR = 0.01
#: What a step along the penalties, away from the one that serves all directions, takes off the log prior.
STEP_COST = 0.25


class Directions:
    """The scores turned to the canonical directions of a smoother's held-out fits, most predictable first.

    Attributes
    ----------
    best : the place of the penalty with the least error in all directions together
    rotation, inverse : (s, s) from scores to directions, and back; the rows of `inverse` have unit length
    targets : (n, s) the turned scores
    residuals : (penalties, rows, s) the smoother's, turned
    shares : (rows,) the scored rows' weights in all these choices; 0 for those not `counted`
    explained : (s,) the held-out fall in each direction's variance
    retained : (s,) whether that is more than choosing the directions would give noise
    """

    def __init__(self, task: Task, smoother: Smoother, counted: Array | bool = True) -> None:
        self.task, self.smoother, (rows, shares) = task, smoother, task.scored
        self.shares = shares * counted / (shares * counted).sum()
        self.errors = task.error(smoother.residuals)
        self.best = int(self.errors.argmin())
        scores, residuals = task.scores[rows], smoother.residuals[self.best]
        total, noise = (part.T * self.shares @ part for part in (scores, residuals))
        floor = (NOISE_FLOOR * np.trace(noise) + 1e-12) * np.eye(len(noise))
        rotation = scipy.linalg.eigh(total, noise + floor)[1][:, ::-1]
        inverse = np.linalg.inv(rotation)
        lengths = np.linalg.norm(inverse, axis=1)
        self.rotation, self.inverse = rotation * lengths, inverse / lengths[:, None]
        self.targets, self.residuals = task.scores @ self.rotation, smoother.residuals @ self.rotation
        self.variances = self.shares @ np.square(self.targets[rows])
        self.explained = self.variances - (self.shares @ np.square(self.residuals)).min(axis=0)
        count = 1 / (self.shares @ self.shares)
        self.retained = self.explained * count > np.sqrt(len(noise)) * self.variances

    def blend(self, residuals: Array, prior: Array | float = 0.0) -> Array:
        """(penalties, ·) shares for (penalties, rows, ·) residuals: prior × error^(−n/4)."""
        errors = self.shares @ np.square(residuals) + 1e-300
        return scipy.special.softmax(prior - np.log(errors) / (4 * self.shares @ self.shares), axis=0)

    @cached_property
    def blends(self) -> Array:
        """(penalties, s) each direction's shares of the penalties; none where it is cut."""
        prior = -STEP_COST * np.abs(np.arange(PENALTIES) - self.best)
        return self.blend(self.residuals, prior[:, None]) * self.retained

    def denoised(self) -> Array:
        """(rows, s) the turned residuals under those blends. The last penalty stands in for a cut."""
        blended = np.einsum("ps,prs->rs", self.blends, self.residuals)
        return np.where(self.retained, blended, self.residuals[-1])

    def optimism(self) -> Array:
        """(rows, s) what those would gain, as scores, had directions and blends been chosen on other rows."""
        gains, units = -self.denoised() @ self.inverse, self.task.scored_units
        for fold in range(min(FOLDS, units.max() + 1)) if units.any() else ():
            others = Directions(self.task, self.smoother, units % FOLDS != fold)
            gains[units % FOLDS == fold] += others.denoised()[units % FOLDS == fold] @ others.inverse
        return gains * units.any()


class Expansion:
    """Functions of the predictors, from their (r, ·) slopes on a smoother's principal axes."""

    embed: Any
    basis: Basis
    path: RidgePath

    def __init__(self, smoother: "Smoother | Expansion", slopes: Array) -> None:
        self.embed, self.basis, self.path = smoother.embed, smoother.basis, smoother.path
        slopes = self.path.axes @ slopes
        self.dual, self.offset = self.basis.dual(slopes), self.path.mean @ slopes

    def __call__(self, exog: Array) -> Array:
        values = np.empty((len(exog), len(self.offset)))
        for part in chunks(len(exog), len(self.dual), 2**17):
            values[part] = kernel(self.embed(exog[part]), self.basis.landmarks, self.basis.trend) @ self.dual
        return values - self.offset


@dataclass(frozen=True, repr=False)
class KernelTheta:
    """The directions of the cross-covariance between a kernel's features and the response.

    Attributes
    ----------
    singular_values : each one's strength, descending: the spread of the plain kernel ridge fit along it
    retained : booleans, unset for a direction that is cut
    r_squared : the share of its variance that held-out fits explain
    """

    singular_values: Array
    retained: Array
    r_squared: Array

    @property
    def rank(self) -> int:
        return int(self.retained.sum())

    effective_rank = rank

    @cached_property
    def table(self) -> pd.DataFrame:
        columns = {"singular value": self.singular_values, "held-out R²": self.r_squared}
        index = pd.RangeIndex(1, len(self.retained) + 1, name="direction")
        return pd.DataFrame(columns, index).assign(retained=self.retained)

    def __repr__(self) -> str:
        return f"Rank {self.rank} of {len(self.retained)}\n{self.table}"


class DenoisedRule(NonlinearRule):
    """Kernel ridge weights, plus pᵢ sᵢᵀ S⁻¹ δ(x) for the rows' scores sᵢ and their covariance S.

    The second term moves the fit's scores by δ: to 0 in a direction that is cut, and in any other to a blend
    of penalties that suits it. `own` has further smoothers for single directions, and their optimism.
    """

    def __init__(self, directions: Directions, own: dict[int, tuple[Smoother, float]]) -> None:
        task, smoother, best = directions.task, directions.smoother, directions.best
        path, gains = smoother.path, smoother.path.gains(smoother.penalties)
        self.centre, self.loadings = task.centre, directions.inverse @ task.loadings
        self.lifts = directions.inverse @ (task.scores / (task.shares @ np.square(task.scores))).T
        self.gains = gains[best]
        self.plain = Expansion(
            smoother, self.gains[:, None] * smoother.covariances(task.training.points - task.centre)
        )

        cross, residuals = path.cross @ directions.rotation, directions.denoised()
        slopes, df = -gains[best][:, None] * cross, np.zeros(cross.shape[1])
        self.extras = []
        for at in np.flatnonzero(directions.retained).tolist():
            gain = directions.blends[:, at] @ gains
            if at in own:
                other, optimism = own[at]
                found = other.residuals[:, :, 0] * (1 + optimism)
                shares = directions.blend(other.residuals)[:, 0]
                step = shares @ found - residuals[:, at]
                weighted = step * directions.shares
                part = np.clip(-weighted @ residuals[:, at] / (weighted @ step + 1e-300), 0, 1)
                other_gain = part * shares @ other.path.gains(other.penalties)
                gain, residuals[:, at] = (1 - part) * gain, residuals[:, at] + part * step
                df[at] = other_gain @ other.path.variances
                if part:
                    self.extras.append((at, Expansion(other, other_gain[:, None] * other.path.cross)))
            slopes[:, at] += gain * cross[:, at]
            df[at] += gain @ path.variances
        self.shift = Expansion(smoother, slopes)
        self.residuals = residuals @ directions.inverse

        noise = directions.shares @ np.square(residuals)
        self.df = float(df @ noise / (noise.sum() + 1e-300))
        strengths = np.sqrt(task.variance * path.variances @ np.square(gains[best][:, None] * cross))
        order, r_squared = np.argsort(-strengths), 1 - noise / (directions.variances + 1e-300)
        self.theta = KernelTheta(strengths[order], directions.retained[order], r_squared[order])

    def _shifts(self, queries: Array) -> Array:
        shifts = self.shift(queries)
        for at, extra in self.extras:
            shifts[:, [at]] += extra(queries)
        return shifts

    def averages(self, queries: Array) -> Array:
        return self.centre + self.plain(queries) + self._shifts(queries) @ self.loadings

    def weights(self, queries: Array, training: Block) -> Array:
        plain, shares = self.plain, training.raw_weights / training.raw_weights.sum()
        components = plain.path.components(plain.basis(plain.embed(queries)))
        relative = Expansion(plain, (components * self.gains).T)(training.exog).T
        relative += self._shifts(queries) @ self.lifts
        return shares * (1 + relative - (relative @ shares)[:, None])

    def degrees_of_freedom(self, rows: Rows) -> float:
        """The directions' traces, averaged by their noise."""
        return self.df
