"""Progress bars are for people who are watching."""

import io
import sys

import pytest

from frechetreg.core.arrays import progress


class Terminal(io.StringIO):
    def isatty(self):
        return True


class NotebookCell(io.StringIO):
    __module__ = "ipykernel.iostream"


@pytest.mark.parametrize(("kind", "shown"), [(io.StringIO, False), (Terminal, True), (NotebookCell, True)])
def test_a_bar_is_drawn_only_in_a_terminal_or_a_notebook(kind, shown, monkeypatch):
    monkeypatch.setattr(sys, "stderr", kind())
    steps = progress(range(3), "Fitting")
    if shown:
        steps.refresh()
    assert list(steps) == [0, 1, 2]
    assert hasattr(steps, "refresh") == ("Fitting" in sys.stderr.getvalue()) == shown
