"""Wait for a live sandbox, and say how it has come up."""

from __future__ import annotations

from .._base import progress
from .._base.display import printable
from .._base.errors import KeylessError
from .._sandbox import preparation
from .._sandbox.backend import Backend
from .._sandbox.launch import may_run
from .._sandbox.live import control, marks
from .output import remark


def wait_for(backend: Backend, name: str) -> None:
    """At once, unless it is meant to be up and has a holder."""
    sandbox = backend.settings.find(name).sandbox
    has_holder = marks.is_held(name) or name in control.with_service()
    if not (has_holder and may_run(sandbox) and marks.is_wanted(sandbox, backend.lives_on)):
        return
    with progress.step(f"Bringing {name} up"):
        answer = control.settled([name])[name]
    for failure in control.failing_services(name, answer):
        remark(failure)
    if problems := [*answer["problems"], *filter(None, [preparation.unfinished_notice(sandbox)])]:
        raise KeylessError("\n".join([f"{name} is not wholly up:", *problems]))


def follow(backend: Backend, name: str) -> None:
    """After a verb that has done its own part whatever comes of this."""
    try:
        wait_for(backend, name)
    except KeylessError as error:
        remark(printable(str(error), keep="\n\\"))
