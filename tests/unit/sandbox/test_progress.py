"""A long step shows itself on a terminal, and nowhere else."""

import os
import pty

import pytest
from ansible_collections.keyless.sandbox.plugins.module_utils._base import progress


@pytest.fixture(autouse=True)
def fresh(monkeypatch):
    monkeypatch.setattr(progress, "_line", progress._Line())
    monkeypatch.setenv("TERM", "xterm")


def read_until(descriptor, end):
    seen = b""
    while end not in seen:
        seen += os.read(descriptor, 4096)


def test_a_terminal_sees_the_innermost_step_and_then_an_empty_line(monkeypatch):
    monkeypatch.setattr(progress, "_QUIET_SECONDS", 0)
    screen, terminal = pty.openpty()
    progress.show_on(terminal)
    with progress.step("Going back"):
        with progress.step("Copying"):
            for _file in range(1200):
                progress.count()
            read_until(screen, b"\rCopying: 1,200 files, ")
        read_until(screen, b"\rGoing back: ")
    os.write(terminal, b"next")
    read_until(screen, b"\r\x1b[Knext")


@pytest.mark.parametrize(("opened", "quiet_seconds"), [(os.pipe, 0), (pty.openpty, 60)], ids=["a pipe", "a short step"])
def test_nothing_is_written_otherwise(monkeypatch, opened, quiet_seconds):
    monkeypatch.setattr(progress, "_QUIET_SECONDS", quiet_seconds)
    reader, writer = opened()
    progress.show_on(writer)
    with progress.step("Copying"):
        progress.count()
    os.write(writer, b"next")
    assert os.read(reader, 100) == b"next"
