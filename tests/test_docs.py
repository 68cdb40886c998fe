"""Every Python block in the README and the manual runs, top to bottom within its page."""

import re
from pathlib import Path

import matplotlib
import pytest

ROOT = Path(__file__).parents[1]
BLOCK = re.compile(r"^```python\n(.*?)^```", re.MULTILINE | re.DOTALL)
PAGES = [page for page in sorted((ROOT / "docs").rglob("*.md")) if BLOCK.search(page.read_text("utf-8"))]


def run(page):
    matplotlib.use("Agg")
    blocks, names = BLOCK.findall(page.read_text("utf-8")), {"__name__": "__main__"}
    for block in blocks:
        exec(compile(block, str(page), "exec"), names)
    return blocks


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_a_page_of_the_manual_runs(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert run(page)


def test_the_readme_shows_its_real_output(capsys, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    run(ROOT / "README.md")
    shown = re.search(
        r"^```text\n(.*?)^```", (ROOT / "README.md").read_text("utf-8"), re.MULTILINE | re.DOTALL
    )
    printed = {line.strip() for line in capsys.readouterr().out.splitlines()}
    assert {line.strip() for line in shown.group(1).splitlines()} - {"..."} <= printed
