"""Start and end a sandbox's holder, which is a service of the host, and wait for it."""

from __future__ import annotations

from collections.abc import Collection, Sequence

from ..._base import files, roots
from ..._base.changes import Run
from ..._base.commands import wait_until
from ..._base.records import Json
from ..._model.sandbox import Confinement, Sandbox
from ..._systems.services import lifecycle
from ..._systems.services.spec import Service
from ..backend import Backend
from ..installation import STAMP
from ..launch import may_run
from . import marks

_PREFIX = "keyless-up-"
_PATIENCE_SECONDS = 120


def service(name: str) -> Service:
    # rc.d writes a dash as _, and a sandbox's name has no capitals.
    return Service(
        _PREFIX + name.replace("_", "_U"),
        [str(roots.COMMAND), "--hold", name],
        description=f"Keeps the sandbox {name} alive",
        watch=[STAMP],
        is_hardened=False,
    )


def with_service() -> list[str]:
    scripts = service("").script.parent.glob(f"{_PREFIX}*.sh")
    return sorted(script.stem.removeprefix(_PREFIX).replace("_U", "_") for script in scripts)


def converge(run: Run, backend: Backend, sandboxes: Sequence[Sandbox], unready: Collection[str]) -> list[str]:
    """At the end of a run of the playbook. Returns what has failed."""
    kept = {each.name: each for each in sandboxes if each.state != "absent"}
    wanted = [each for each in kept.values() if each.state == "present" and marks.needs_service(each, backend.lives_on)]
    for name in sorted({*with_service(), *marks.names()} - {each.name for each in wanted}):
        remove(run, name)
        if name not in kept and not run.check_mode:
            marks.forget(name)
            files.remove(marks.LOGS / name)
    wanted = [each for each in wanted if each.name not in unready]
    for sandbox in wanted:
        ensure(run, sandbox)
    answers = {} if run.check_mode else settled([each.name for each in wanted if may_run(each)])
    for name, answer in answers.items():
        for warning in failing_services(name, answer):
            run.warn(warning)
    return [f"sandbox {name!r}: {problem}" for name, answer in answers.items() for problem in answer["problems"]]


def ensure(run: Run, sandbox: Confinement) -> None:
    if marks.is_down(sandbox.name) and run.does(f"{sandbox.name}: bring it up again"):
        marks.lift_down(sandbox.name)
    lifecycle.ensure(run, service(sandbox.name))


def remove(run: Run, name: str) -> None:
    lifecycle.remove(run, service(name))


def report(name: str) -> Json | None:
    return marks.REPORT.load(marks.place(name, "report.json")) if marks.is_held(name) else None


def settled(names: Sequence[str]) -> dict[str, Json]:
    """Ask each holder to try again whatever has failed, and wait for how that went. Hold no sandbox's lock."""
    found: dict[str, Json] = {}

    def all_have_answered() -> bool:
        for name in (name for name in names if name not in found):
            if marks.is_down(name) and not marks.is_held(name):
                found[name] = {"settled": True, "problems": [], "services": {}}
            elif not marks.place(name, "asked").exists() and (answer := report(name)) and answer["settled"]:
                found[name] = answer
        return len(found) == len(names)

    for name in names:
        marks.make_places(name)
        marks.place(name, "asked").touch()
    wait_until(all_have_answered, _PATIENCE_SECONDS)
    return {name: found.get(name) or _silent(name) for name in names}


def _silent(name: str) -> Json:
    problem = f"It has not come up. See {lifecycle.manager().log_hint(service(name))}."
    return {"settled": False, "problems": [problem], "services": {}}


def failing_services(name: str, answer: Json) -> list[str]:
    return [
        f"The service {each} of {name} {seen['state']}. `keyless services {name} {each}` shows its log."
        for each, seen in answer["services"].items()
        if not seen["running"]
    ]
