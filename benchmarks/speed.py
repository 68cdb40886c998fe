"""Time frechetreg beside its peers, on the same inputs and one thread, and print a Markdown table.

    python benchmarks/speed.py                   # every job
    python benchmarks/speed.py sphere friso      # some of them; --help lists the names

R's frechet, WRI and fastfrechet are timed if the `Rscript` on PATH can load them and jsonlite. Peers
that aren't installed are skipped and named. The exit status is 1 if any two answers disagree.
"""

import os

# The numerical libraries read these as they load, here and in R.
os.environ.update(OMP_NUM_THREADS="1", OPENBLAS_NUM_THREADS="1", MKL_NUM_THREADS="1")

import argparse
import math
import platform
from importlib.metadata import version
from pathlib import Path

from speed_jobs import JOBS
from speed_timing import MOST_SECONDS, PeerMissing, measure

COLUMNS = ["Name", "Job", "frechetreg", "Peer", "Peer's time", "Ratio", "Goal", "Met", "Gap in answers"]


def duration(seconds):
    return f"{seconds:.3g} s" if seconds >= 0.9995 else f"{1000 * seconds:.3g} ms"


def hardware():
    cpuinfo = Path("/proc/cpuinfo")
    lines = cpuinfo.read_text().splitlines() if cpuinfo.exists() else []
    models = (line.partition(": ")[2] for line in lines if line.startswith("model name"))
    libraries = ", ".join(f"{name} {version(name)}" for name in ["numpy", "scipy", "pandas", "statsmodels"])
    return (
        f"{next(models, platform.machine())}, one thread of {os.cpu_count()}; {platform.system()}; "
        f"Python {platform.python_version()}, {libraries}."
    )


def run(job, skipped):
    """A job's cells by column, and whether its answers disagree. Adds a missing peer to `skipped`."""
    seconds, answer = measure(job.ours)
    cells = {"Job": job.title, "frechetreg": duration(seconds), "Goal": job.goal.text}
    peer_seconds, disagree = math.nan, False
    if job.peer:
        cells["Peer"] = job.peer.name
        try:
            peer_seconds, peer_answer = job.peer.measure()
        except PeerMissing as missing:
            skipped.add(str(missing))
            return cells | {"Peer's time": "skipped"}, False
        ratio = peer_seconds / seconds
        cells["Peer's time"] = duration(peer_seconds)
        cells["Ratio"] = f"{ratio:,.0f}×" if ratio >= 10 else f"{ratio:.2f}×"
        if job.gap:
            gap = job.gap(answer, peer_answer)
            disagree = not gap <= job.tolerance
            cells["Gap in answers"] = f"{gap:.0e}" + (f" **above {job.tolerance:g}**" if disagree else "")
    cells["Met"] = "yes" if seconds <= job.goal.allowed_seconds(peer_seconds) else "**no**"
    return cells, disagree


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("jobs", nargs="*", metavar="JOB", help=", ".join(JOBS))
    names = parser.parse_args().jobs or list(JOBS)
    if unknown := [name for name in names if name not in JOBS]:
        parser.error(f"no job named {', '.join(unknown)}; choose from {', '.join(JOBS)}")

    print("| " + " | ".join(COLUMNS) + " |\n" + "|---" * len(COLUMNS) + "|")
    skipped, disagreements = set(), 0
    for name in names:
        cells, disagree = run(JOBS[name](), skipped)
        disagreements += disagree
        print(
            f"| `{name}` | " + " | ".join(cells.get(column, "") for column in COLUMNS[1:]) + " |", flush=True
        )
    print(f"\nMedians of repeats; a call that takes over {MOST_SECONDS:g} s is timed once.")
    print("The gap is relative; a negative one means that our objective is the lower.")
    print(hardware())
    if skipped:
        print(f"Skipped, as not installed: {', '.join(sorted(skipped))}.")
    return 1 if disagreements else 0


if __name__ == "__main__":
    raise SystemExit(main())
