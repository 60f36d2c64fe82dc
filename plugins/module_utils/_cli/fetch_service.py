"""The host's end of `keyless fetch`."""

from __future__ import annotations

import os
import shutil
from typing import IO

from .._base import files
from .._base.errors import KeylessError
from .._sandbox.backend import Backend
from .._sandbox.tasks import harvest, harvest_store, record
from . import fetch_parcel


def send(backend: Backend, name: str, stream: IO[bytes]) -> None:
    task = record.find(name)
    if task.outcome is None:
        raise KeylessError(f"{name} is still {task.state}. Wait with `keyless wait {name}`, or cancel it.")
    reasons: tuple[str, ...] = task.result.unsaved if task.result else ()
    if task.started and harvest_store.load(name) is None and name in backend.with_files():
        # What kept it from being saved, such as a full disk, may be over.
        result = harvest.save(backend, name)
        record.update(name, result=result)
        reasons = result.unsaved
    with files.locked(harvest_store.lock(name), shared=True):
        if (saved := harvest_store.load(name)) is None:
            why = "; ".join(reasons) or "it left no copy to read"
            raise KeylessError(f"No work of {name} was saved ({task.outcome}): {why}.")
        names = filter(None, (saved.pack, *saved.large_files))
        sizes = {part: os.path.getsize(harvest_store.parts(name) / part) for part in names}
    label = fetch_parcel.Label(name, task.agent, task.prompt, task.outcome, task.check, saved, sizes)
    stream.write(fetch_parcel.FORMAT.text(label, indent=None).encode())
    for part in sizes:
        with open(harvest_store.parts(name) / part, "rb") as file:
            shutil.copyfileobj(file, stream)
