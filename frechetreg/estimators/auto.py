"""An average of weight rules, with shares by held-out error (Wolpert's stacking, on the simplex)."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import scipy

from frechetreg.core.arrays import Array, group_sums, squared_norms
from frechetreg.core.folds import Folds
from frechetreg.core.rows import Block, Rows
from frechetreg.estimators.nonlinear.forest import Forest
from frechetreg.estimators.nonlinear.index import ROWS_A_PREDICTOR, Candidates
from frechetreg.estimators.nonlinear.kernel import Kernel, SharedScales
from frechetreg.estimators.nonlinear.ridge import Smoother
from frechetreg.estimators.nonlinear.task import NonlinearRule, Task, best_shares
from frechetreg.estimators.shrinkage.estimators import Ridge, Spectral
from frechetreg.estimators.shrinkage.rule import Components
from frechetreg.fitting.estimator import Estimator, Tuned
from frechetreg.fitting.fit import Fit
from frechetreg.fitting.rule import Findings
from frechetreg.fitting.sample import Sample

MEMBERS, LINEAR = ("spectral", "ridge", "kernel", "index", "forest"), 2
MIN_ROWS = 20
#: The nonlinear members' shares rise from nothing to full as the evidence for them, a z, goes between these.
EVIDENCE = 2, 3.5
#: Shares are pulled towards error^(−n / TEMPERATURE), as if by this many rows.
TEMPERATURE, PRIOR_ROWS = 16, 25


@dataclass(frozen=True)
class Auto(Estimator):
    """The linear denoiser, a forest, a kernel fit and an index model, averaged by their held-out fits."""

    def fit(self, sample: Sample, folds: Folds) -> Tuned:
        task = Task(sample, folds)
        linear = Fit.by(Spectral(), sample, task.folds)
        if "kernel" in (left_out := _left_out(task)):
            return Tuned(Average({"spectral": linear.rule}, np.ones(1), left_out))
        members = {
            "spectral": (linear.rule, _held_out(linear, task)),
            "ridge": _ridge(linear.rule.components, task),
        }
        members |= {name: (rule, rule.residuals) for name, rule in _nonlinear(task, left_out).items()}

        residuals, weights = np.array([found for _, found in members.values()]), task.scored[1]
        everything, plain = _shares(residuals, weights), np.zeros(len(members))
        plain[:LINEAR] = _shares(residuals[:LINEAR], weights)
        evidence = _evidence(np.tensordot(plain, residuals, 1), np.tensordot(everything, residuals, 1), task)
        shares = plain + np.interp(evidence, EVIDENCE, [0, 1]) * (everything - plain)
        rule = Average({name: member for name, (member, _) in members.items()}, shares, left_out)
        rule.errors = task.error(np.tensordot([plain, shares], residuals, 1))
        table = pd.DataFrame({"member": list(members), "cv_error": task.error(residuals), "share": shares})
        return Tuned(rule, table)


def _nonlinear(task: Task, left_out: dict[str, str]) -> dict[str, Any]:
    """The nonlinear members. One that is given up is added to `left_out`."""
    shared = SharedScales(task)
    rules: dict[str, Any] = {"kernel": Kernel().learn(task, shared).rule}
    rules["kernel"].residuals += shared.optimism() + shared.directions.optimism()
    if "index" not in left_out:
        indices = Candidates(task, shared.directions)
        if counts := indices.rivals_of(shared.directions):
            rules["index"] = indices.best(counts).rule
        else:
            left_out["index"] = "no few indices fit as well as the kernel does"
        del indices
    del shared
    return rules | {"forest": Forest().learn(task).rule}


def _ridge(components: Components, task: Task) -> tuple[Any, Array]:
    """Held out as the kernel fit is, so that this doesn't win only by training on more rows."""
    smoother = Smoother(task, components.scores, lambda scores: scores * components.strengths, task.scores)
    best = task.error(smoother.residuals).argmin()
    return Ridge(smoother.penalties[best]).fit(task.sample, task.folds).rule, smoother.residuals[best]


def _left_out(task: Task) -> dict[str, str]:
    """The members that cannot be tuned, and why."""
    if not task.learnable:
        return dict.fromkeys(MEMBERS[1:], "the response or the predictors don't vary")
    if len(task) < MIN_ROWS:
        return dict.fromkeys(MEMBERS[1:], f"there are too few rows, under {MIN_ROWS}")
    if len(task) < ROWS_A_PREDICTOR * len(task.features.columns):
        return {"index": f"there are too few rows, under {ROWS_A_PREDICTOR} for each predictor"}
    return {}


def _held_out(linear: Fit[Any], task: Task) -> Array:
    scored = task.training.take(task.scored[0])
    residuals = scored.points.copy()
    for train, places in task.scored_pairs():
        residuals[places] -= linear.refit(train).averages(scored.exog[places])
    return residuals @ task.loadings.T / task.variance


def _shares(residuals: Array, weights: Array) -> Array:
    """Least-squares shares are noisy, so they are shrunk towards shares by each member's own error."""
    errors, rows = np.square(residuals).sum(axis=2) @ weights + 1e-300, 1 / (weights @ weights)
    prior = scipy.special.softmax(-np.log(errors) * rows / TEMPERATURE)
    pulls = np.zeros((len(errors), len(errors), residuals.shape[2]))
    pulls[:, :, 0] = np.eye(len(errors)) - prior
    strengths = np.full(len(errors), errors.min() * PRIOR_ROWS / rows)
    return best_shares(np.concatenate([residuals, pulls], axis=1), np.append(weights, strengths))


def _evidence(linear: Array, average: Array, task: Task) -> float:
    """A z for the linear fit's held-out residuals against what the average adds to that fit.

    Both are bounded, so that heavy tails don't hide a curve. Rows that are held out together are one unit.
    """
    shares = task.scored[1]

    def tamed(vectors: Array) -> Array:
        squares = squared_norms(vectors)
        return vectors / np.sqrt(squares + shares @ squares + 1e-20)[:, None]

    # Members hold rows out in different ways, which alone moves residuals by about one part in n.
    added = linear - average * (1 + shares @ shares)
    products = np.vecdot(tamed(linear), tamed(added))
    # Units' totals are centred, or a few long ones could never give a large z.
    totals = group_sums(task.scored_units, products - shares @ products, shares)
    by_unit = totals @ totals * len(totals) / max(len(totals) - 1, 1)
    return float(shares @ products / np.sqrt(max(by_unit, np.square(shares * products).sum()) + 1e-24))


class AverageFindings(Findings):
    """The attributes of an automatic fit's results."""

    title = "Averaged Fréchet Regression Results"

    @property
    def shares(self) -> pd.Series:
        """Each member's share of the weights; 0 for one that was left out."""
        return pd.Series(self.rule.shares, name="share").rename_axis("member")

    def summary_tables(self, alpha: float) -> dict[str, pd.DataFrame]:
        curve = self.results.cv_curve
        table = self.shares.to_frame() if curve is None else curve.set_index("member")
        return {"Members": table.rename(columns={"cv_error": "held-out error"})}

    def summary_notes(self) -> Iterator[str]:
        rule, shares = self.rule, self.shares
        yield f"Members that count: {', '.join(shares.index[shares >= 0.05])}."
        for reason in dict.fromkeys(rule.left_out.values()):
            names = [name for name, why in rule.left_out.items() if why == reason]
            yield f"Left out, as {reason}: {', '.join(names)}."
        if rule.errors is None:
            return
        linear, average = rule.errors
        if average >= 0.99 * linear:
            yield "A linear fit would have done: no other predicts clearly better. fit('global') has tests."
        else:
            yield f"A linear fit is not enough: it has {linear / average:.3g} times the held-out error."


class Average(NonlinearRule):
    """Σ share × a member's weights. `errors` are the held-out ones of its linear members, and of all."""

    findings = AverageFindings
    errors: Array | None = None

    def __init__(self, members: dict[str, Any], shares: Array, left_out: dict[str, str]) -> None:
        self.shares = dict.fromkeys(MEMBERS, 0.0) | dict(zip(members, shares, strict=True))
        self.parts = [(self.shares[name], rule) for name, rule in members.items() if self.shares[name] > 0]
        self.left_out = left_out

    def weights(self, queries: Array, training: Block) -> Array:
        return np.asarray(sum(share * rule.weights(queries, training) for share, rule in self.parts))

    def averages(self, queries: Array) -> Array:
        return np.asarray(sum(share * rule.averages(queries) for share, rule in self.parts))

    def degrees_of_freedom(self, rows: Rows) -> float:
        return float(sum(share * rule.degrees_of_freedom(rows) for share, rule in self.parts))
