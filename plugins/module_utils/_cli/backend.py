"""What the `keyless` command needs from a back end."""

from __future__ import annotations

import importlib
from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager
from typing import TYPE_CHECKING, Protocol, cast

from .._base import system

if TYPE_CHECKING:
    from .._sandbox.checks import Boundary

_MODULES = {
    "freebsd": "freebsd",
    "linux": "linux",
    "macos": "macos",
}


class Session(Protocol):
    def send_signal(self, number: int) -> None: ...

    def wait(self) -> int:
        """The command's status, or 128 + N after signal N."""


class Backend(Protocol):
    def present_names(self) -> list[str]:
        """The sandboxes that are not stopped."""

    def started(
        self, name: str, argv: Sequence[str], streams: Sequence[int], terminal: Mapping[str, str]
    ) -> AbstractContextManager[Session]:
        """`streams` become the command's standard three. `terminal` holds variables such as TERM."""

    def boundary(self, name: str) -> Boundary: ...


def for_this_host() -> Backend:
    return cast(Backend, importlib.import_module(f".{_MODULES[system.NAME]}", __package__))
