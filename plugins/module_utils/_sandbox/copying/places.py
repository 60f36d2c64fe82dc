"""Give out the names of copies, and the places that `copies` allows."""

from __future__ import annotations

import itertools
from contextlib import AbstractContextManager

from ..._base import files, roots, state
from ..._base.errors import KeylessError
from ..._gate import brake, register
from ..._gate.register import Copy
from .. import templates
from ..backend import Backend

NUMBERS = roots.STATE / "copy-numbers.json"
FORMAT = state.of_keys("last")


class NoPlace(KeylessError):
    pass


def _locked() -> AbstractContextManager[None]:
    return files.locked(roots.RUN / "copies.lock")


def new_name(backend: Backend, template: str) -> str:
    """No name is given twice, so a log, a record or a branch always means one copy."""
    with _locked():
        last = (FORMAT.load(NUMBERS) or {}).get("last", {})
        taken = {*templates.load().host.names, *backend.with_files(), *(each.name for each in register.every())}
        number = next(each for each in itertools.count(last.get(template, 0) + 1) if f"{template}-{each}" not in taken)
        files.write(FORMAT.entry(NUMBERS, {"last": {**last, template: number}}))
    return f"{template}-{number}"


def claim(copy: Copy) -> None:
    """Enter it in the register, unless it is there."""
    with _locked():
        if register.load(copy.name):
            return
        template = templates.load().template(copy.template)
        brake.require_off(template.name, template.state)
        held = [each.name for each in register.every() if each.template == template.name]
        if len(held) >= template.copies:
            raise NoPlace(
                f"{template.name} has all the copies that it may have: {', '.join(held)}. "
                "Delete one with `keyless rm`, or raise `copies` in the inventory."
            )
        register.save(copy)
