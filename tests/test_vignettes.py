"""Every vignette runs, its page is up to date, and the figures in its prose are ones that it prints."""

import re
import runpy
from pathlib import Path

import numpy as np
import pytest

RENDERER = runpy.run_path(str(Path(__file__).parents[1] / "tools" / "render_vignettes.py"))
OUTPUT = re.compile(r"```text\n(.*?)\n```\n*", re.DOTALL)
NOT_RESULTS = re.compile(r"```.*?```|\$\$.*?\$\$|\$.*?\$|`.*?`|(?:Lemma|section)\s[\d.]+", re.DOTALL)
DECIMAL = re.compile(r"\d+\.\d+")


def test_every_page_has_its_script():
    pages = sorted(RENDERER["ROOT"].glob("vignettes/*.md"))
    assert pages and pages == [script.with_suffix(".md") for script in RENDERER["SCRIPTS"]]


@pytest.mark.parametrize("script", RENDERER["SCRIPTS"], ids=lambda script: script.stem)
def test_a_vignette(script, tmp_path):
    page, stored = RENDERER["render"](script, tmp_path), script.with_suffix(".md").read_text("utf-8")
    # What is printed may differ in layout and last digits between library versions.
    assert OUTPUT.sub("", page) == OUTPUT.sub("", stored), "Run `make vignettes`."
    figures = [path.relative_to(tmp_path) for path in tmp_path.rglob("*.png")]
    assert figures and all((script.parent / figure).exists() for figure in figures)

    printed = np.array(DECIMAL.findall(" ".join(OUTPUT.findall(page))), dtype=float)
    for quoted in DECIMAL.findall(NOT_RESULTS.sub("", page)):
        half_unit = 0.5001 * 10.0 ** -len(quoted.partition(".")[2])
        assert np.abs(printed - float(quoted)).min() <= half_unit, f"{quoted} is not in the output."
