"""Give out the names of copies, and the places that `copies` allows."""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from contextlib import AbstractContextManager

from ..._base import files, roots, state
from ..._base.errors import KeylessError
from ..._gate import brake, log_expiry, register
from ..._gate.register import Copy
from ..._model.sandbox import Sandbox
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
        taken = {*templates.load().host.names, *backend.with_files(), *register.names(), *log_expiry.names_with_logs()}
        number = next(each for each in itertools.count(last.get(template, 0) + 1) if f"{template}-{each}" not in taken)
        files.write(FORMAT.entry(NUMBERS, {"last": {**last, template: number}}))
    return f"{template}-{number}"


def claim(copy: Copy) -> None:
    """Enter it in the register, unless it is there. `making.make` must follow at once."""
    with _locked():
        if register.load(copy.name):
            return
        stored = templates.load()
        template = stored.template(copy.template)
        brake.require_off(template.name, template.state)
        if copy.name in stored.host.names:
            raise KeylessError(name_is_taken(copy.name))
        abandoned = {each.name for each in register.every() if register.is_abandoned(each)}
        require_place(template, [name for name in register.copies_of(template.name) if name not in abandoned])
        register.save(copy)


def require_place(template: Sandbox, held: Sequence[str]) -> None:
    if len(held) >= template.copies:
        raise NoPlace(
            f"{template.name} has all the copies that it may have: {', '.join(held)}. "
            "Delete one with `keyless rm`, or raise `copies` in the inventory."
        )


def name_is_taken(name: str) -> str:
    return f"The name {name} has gone to a declared sandbox meanwhile, so no copy was made. Try again."
