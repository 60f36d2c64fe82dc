"""Make a directory's copy, and say what was made."""

from __future__ import annotations

import os
from dataclasses import replace

from .._base import progress
from .._base.errors import KeylessError
from .._base.readers import Reader
from .._gate.register import Copy
from .._model.sandbox import Sandbox
from .._sandbox import sources, templates
from .._sandbox.backend import Backend
from .._sandbox.copying import making, places
from .._sandbox.tasks import recycling
from .output import remark_safely


def make(backend: Backend, project: str, reader: Reader, template: str | None, leftover: Copy | None) -> str:
    """Returns its name. `leftover` is what an interrupted command has left, and so holds no work."""
    if leftover:
        making.remove(backend, leftover.name, remark_safely)
    if reason := sources.refusal_to_copy(project, reader):
        raise KeylessError(f"No sandbox was made: {project!r} {reason}")
    return _make(backend, project, reader, _template(template or (leftover.template if leftover else None)))


def _template(name: str | None) -> Sandbox:
    stored = templates.load()
    names = [each.name for each in stored.templates]
    if not names:
        raise KeylessError(templates.NONE_DECLARED)
    if name is None:
        names = [each.name for each in stored.templates if each.state == "present"] or names
        if len(names) > 1:
            raise KeylessError(f"Several sandboxes allow copies: {', '.join(names)}. Choose with --from {names[0]}.")
    elif name not in stored.host.names:
        raise KeylessError(f"No sandbox {name!r} is declared on this host. These allow copies: {', '.join(names)}.")
    return stored.template(name or names[0])


def _make(backend: Backend, project: str, reader: Reader, template: Sandbox) -> str:
    name, said, failures = _attempt(backend, project, reader, template, is_bare=False)
    own_project = template.workspace.src
    if failures and own_project and os.path.realpath(own_project) != project:
        # Otherwise no task could begin from it, and it would fail every run of the playbook.
        _remark_all(failures)
        remark_safely(
            f"The setup and services of {template.name} are for {own_project!r}, so this copy goes without them."
        )
        making.remove(backend, name, remark_safely)
        name, said, failures = _attempt(backend, project, reader, template, is_bare=True)
    remark_safely(f"Made {name} from {template.name}, with a copy of {project!r}. Your own files stay as they are.")
    if template.mounts:
        mounts = ", ".join(f"{each.src!r} ({each.mode})" for each in template.mounts)
        remark_safely(f"It also has the mounts of {template.name}: {mounts}.")
    _remark_all([*said, *failures])
    return name


def _attempt(
    backend: Backend, project: str, reader: Reader, template: Sandbox, is_bare: bool
) -> tuple[str, list[str], list[str]]:
    """The new copy's name, the warnings about it, and what has failed inside it."""
    name, warnings = places.new_name(backend, template.name), list[str]()
    copy = replace(making.of_directory(name, template.name, project, reader.uid), is_bare=is_bare)
    recycling.claim(backend, copy, remark_safely)
    try:
        with progress.step(f"Making {name}"):
            return name, warnings, making.make(backend, name, warnings.append)
    except (KeylessError, OSError):
        _remark_all(warnings)
        raise


def _remark_all(texts: list[str]) -> None:
    for text in texts:
        remark_safely(text)
