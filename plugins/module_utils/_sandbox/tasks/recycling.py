"""Make room for a new copy by deleting one that holds nothing that anybody needs."""

from __future__ import annotations

from ..._base.errors import KeylessError
from ..._gate import brake, register
from ..._gate.register import Copy
from ..backend import Backend, Warn
from ..copying import making, places
from ..live import marks as live
from . import billing, harvest, marks, record

_AT_WORK = "has a task at work"


class _Stays(KeylessError):
    """It says why."""


def claim(backend: Backend, copy: Copy, warn: Warn) -> None:
    """`places.claim`, with room made if need be. Its NoPlace says why each copy stays."""
    while True:
        try:
            return places.claim(copy)
        except places.NoPlace:
            if (kept := _delete_one(backend, copy.template, warn)) is not None:
                raise places.NoPlace(_explained(copy.template, kept)) from None


def _delete_one(backend: Backend, template: str, warn: Warn) -> dict[str, str] | None:
    """None if it has. Otherwise why each stays. A task's record outlasts its copy."""
    kept = {}
    for copy in (each for each in register.every() if each.template == template):
        if not (reason := _claim_on(copy) or _delete_if_idle(backend, copy, warn)):
            return None
        kept[copy.name] = reason
    damaged = register.damaged()
    return {name: "has a damaged entry" for name in register.copies_of(template) if name in damaged} | kept


def _claim_on(copy: Copy) -> str:
    try:
        task = record.load(copy.name)
    except KeylessError:
        return "has a task whose record is damaged"
    if copy.directory:
        return f"belongs to {copy.directory}"
    if task is None:
        return "has no task's record"
    if task.outcome is None:
        return _AT_WORK
    if brake.is_on(copy.name):
        return "was stopped with `keyless stop`"
    if live.is_attached(copy.name) or live.is_kept_up(copy.name):
        return "is up"
    is_origin = any(each.origin == copy.name and each.state == "queued" for each in record.unended())
    return "is what a queued task begins with" if is_origin else ""


def _delete_if_idle(backend: Backend, copy: Copy, warn: Warn) -> str:
    def require_unwanted() -> None:
        if reason := _claim_on(copy):
            raise _Stays(reason)
        if copy.stage == "made" and not harvest.is_all_saved(backend, copy.name):
            raise _Stays("holds work that is nowhere else")

    try:
        with marks.using(copy.name, alone=True):
            require_unwanted()
            _complete_bill(copy.name)
            # Once more under its lock, for which this may have to wait long.
            making.remove(backend, copy.name, warn, confirm=require_unwanted)
    except _Stays as reason:
        return str(reason)
    except BlockingIOError:
        return "is in use"
    except (KeylessError, OSError) as error:
        # One that cannot be read or deleted must not block the others.
        return f"could not be deleted ({error})"
    return ""


def _complete_bill(name: str) -> None:
    """The last chance for one that ended while the proxy was away, as after a reboot."""
    task = record.find(name)
    if task.bill.cost is None:
        record.update(name, bill=billing.of(name, task.queued, lambda _text: None, settled=False))


def _explained(template: str, kept: dict[str, str]) -> str:
    reasons = "; ".join(f"{name} {reason}" for name, reason in kept.items())
    remedy = " Delete one with `keyless rm`, or raise `copies` in the inventory." * (_AT_WORK not in kept.values())
    return f"{template} has no free place: {reasons}.{remedy}"
