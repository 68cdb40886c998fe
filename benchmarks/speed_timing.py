"""What a speed comparison is made of, and how each side is timed."""

import json
import shutil
import subprocess
import tempfile
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from statistics import median

import numpy as np

LEAST_REPEATS = 3
LEAST_SECONDS = 1.0
MOST_SECONDS = 15.0  # no further repeat starts after this


class PeerMissing(Exception):
    """The peer isn't installed."""


def measure(run):
    """The median seconds of a call, and its answer. The median discounts the first call's imports."""
    seconds = []
    while len(seconds) < LEAST_REPEATS or sum(seconds[1:]) < LEAST_SECONDS:
        start = time.perf_counter()
        answer = run()
        seconds.append(time.perf_counter() - start)
        if sum(seconds) > MOST_SECONDS:
            break
    return median(seconds), answer


@dataclass(frozen=True)
class PythonPeer:
    """A call that imports its own package, so that a missing one skips only this peer."""

    name: str
    run: Callable

    def measure(self):
        try:
            return measure(self.run)
        except ModuleNotFoundError as error:
            raise PeerMissing(error.name) from error


@dataclass(frozen=True)
class RPeer:
    """A job of peers.R, timed inside R by the same rule, so start-up and transfer don't count."""

    package: str
    function: str
    job: str
    inputs: dict

    @property
    def name(self):
        return f"R {self.package} `{self.function}`"

    def measure(self):
        probe = ["Rscript", "-e", f"library(jsonlite); library({self.package})"]
        if not shutil.which("Rscript") or subprocess.run(probe, capture_output=True).returncode:
            raise PeerMissing(f"R {self.package}")
        inputs = {name: array.tolist() for name, array in self.inputs.items()}
        inputs.update(least_repeats=LEAST_REPEATS, least_seconds=LEAST_SECONDS, most_seconds=MOST_SECONDS)
        with tempfile.TemporaryDirectory() as folder:
            source, target = Path(folder, "input.json"), Path(folder, "output.json")
            source.write_text(json.dumps(inputs))
            script = Path(__file__).with_name("peers.R")
            subprocess.run(["Rscript", script, self.job, source, target], check=True)
            output = json.loads(target.read_text())
        return output["seconds"][0], np.array(output["answer"])


@dataclass(frozen=True)
class Goal:
    """A goal in words, and the most seconds that it allows us, given the peer's."""

    text: str
    allowed_seconds: Callable


def times_faster(factor):
    return Goal(f"{factor:,}×", lambda peer_seconds: peer_seconds / factor)


def at_most(seconds):
    return Goal(f"{seconds} s", lambda _: seconds)


def at_most_extra(seconds):
    return Goal(f"peer + {seconds} s", lambda peer_seconds: peer_seconds + seconds)


def largest_difference(ours, theirs):
    """The largest difference between two answers, relative to the size of the peer's."""
    return np.abs(np.asarray(ours) - np.asarray(theirs)).max() / np.abs(np.asarray(theirs)).max()


@dataclass(frozen=True)
class Job:
    """One row of the table. `ours` builds a fresh model on each call, so no result is reused.

    `gap(our answer, the peer's)` must not pass `tolerance`; it is None where the answers should differ.
    """

    title: str
    ours: Callable
    peer: PythonPeer | RPeer | None
    goal: Goal
    gap: Callable | None = largest_difference
    tolerance: float = 1e-8
