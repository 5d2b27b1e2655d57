"""A long compilation tells how far it is, from Python too."""

import io
import sys
from threading import Event

import pytest

import lathe
from lathe import bars

square = lathe.function(x=lathe.Int(0, 7))(lambda x: x * x % 5)


def test_a_callback_hears_of_tracing_and_of_the_search():
    heard, while_tracing = [], []

    @lathe.function(x=lathe.Int(0, 1))
    def long(x):
        for _ in range(2500):
            x = 1 - x
        while_tracing.extend(heard)
        return x

    lathe.compile(long, progress=lambda done, total: heard.append((done, total)))
    assert while_tracing == [(0, 1)] * 3
    assert heard[-1] == (1, 1) and all(0 <= done <= total for done, total in heard)
    with pytest.raises(lathe.InputError, match="progress: must be True, False or a function"):
        lathe.compile(square, progress="yes")


class Screen(io.StringIO):
    def __init__(self):
        super().__init__()
        self.drawn = Event()

    def write(self, text):
        if "Compiling" in text:
            self.drawn.set()
        return super().write(text)


class Terminal(Screen):
    def isatty(self):
        return True


class Cell(Screen):
    __module__ = "ipykernel.iostream"


@pytest.mark.parametrize("kind", [Terminal, Cell])
def test_a_bar_appears_while_a_function_is_still_being_traced(kind, monkeypatch):
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.setattr(sys, "stderr", screen := kind())
    monkeypatch.setattr(bars, "PATIENCE_SECONDS", 0.01)
    slow = lathe.function(x=lathe.Int(0, 7))(lambda x: x + screen.drawn.wait(60))
    assert lathe.compile(slow).simulate(x=2) == 3


@pytest.mark.parametrize(
    ("kind", "patience", "progress"), [(Terminal, 600, True), (Terminal, 0, False), (Screen, 0, True)]
)
def test_nothing_is_shown_if_it_is_quick_or_turned_off_or_goes_to_a_file(kind, patience, progress, monkeypatch):
    monkeypatch.setattr(sys, "stderr", screen := kind())
    monkeypatch.setattr(bars, "PATIENCE_SECONDS", patience)
    lathe.compile(square, progress=progress)
    assert screen.getvalue() == ""
