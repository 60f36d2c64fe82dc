"""Decide what a run does to a host's sandboxes, on any back end. Nothing here touches the host."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from enum import Enum
from pathlib import Path

from .._base.files import Entry
from .._model import fields
from .._model.sandbox import Confinement, Sandbox
from . import preparation
from .launch import Launch


class Action(Enum):
    """In the order in which they happen to one sandbox."""

    RETIRE = "stop, and remove its settings"
    BUILD = "build"
    DELETE = "delete"
    CREATE = "create"
    HALT = "end its processes"
    DISK = "move its files to fit limits.disk"
    CLONE = "make workspace"
    GIVE = "give its files to the agent's account"
    CONFIGURE = "write its settings"
    START = "start"
    UPDATE = "update"
    SEED = "set up home"
    CHECK = "see that its programs start"
    SETUP = "run its setup"


@dataclass(frozen=True)
class Step:
    name: str
    action: Action
    detail: str = ""

    def __str__(self) -> str:
        return f"{self.name}: {self.action.value} {self.detail}".rstrip()


@dataclass(frozen=True)
class Presence:
    """What a host has of a sandbox, whatever is declared."""

    #: Whether there is anything to delete.
    exists: bool = False
    is_running: bool = False
    #: Whether there is anything to retire.
    is_active: bool = False
    has_clone: bool = False
    #: Whether it is only what an interrupted creation or deletion left.
    is_broken: bool = False


@dataclass(frozen=True)
class Fit:
    """What a declared sandbox comes to on its back end, and how the back end's own part differs from that."""

    launch: Launch
    #: Its settings, apart from the launch file.
    entries: Sequence[Entry]
    seeds: Mapping[str, str]
    is_created: bool = True
    #: What must be built before it can be created, in words.
    missing_image: str = ""
    has_old_image: bool = False
    #: A task's copy stays as it began, and its task may be running.
    keeps_image: bool = False
    #: Whether something changes that a running process would keep.
    needs_halt: bool = False
    #: Whether its files must move, since their disk is not as limits.disk says.
    needs_disk: bool = False
    #: These two are for a sandbox that lives on.
    needs_update: bool = False
    has_home: bool = True
    misowned: Sequence[Path] = ()
    diffs: Sequence[dict[str, str]] = ()
    warnings: Sequence[str] = ()


@dataclass(frozen=True)
class Observed:
    """Of one declared sandbox. What the plan cannot need is not looked at."""

    presence: Presence = Presence()
    fit: Fit | None = None
    problems: Sequence[str] = ()
    is_braked: bool = False
    #: Whether it has the workspace that it declares, and what that was copied from.
    has_workspace: bool = True
    source: str | None = None
    #: The parts with changes that deleting or replacing them would lose.
    unsaved: Sequence[str] = ()
    #: Why the source of its clone could not be copied again.
    source_problems: Sequence[str] = ()
    has_settings: bool = True
    is_seeded: bool = True
    is_checked: bool = True
    is_set_up: bool = True
    #: The parts with changes that the baseline after a setup would take in, and so hide from review.
    in_the_way_of_setup: Sequence[str] = ()
    #: Where its files are, for messages.
    place: str = ""
    is_copy: bool = False


@dataclass(frozen=True)
class Plan:
    steps: list[Step] = field(default_factory=list)
    problems: dict[str, str] = field(default_factory=dict)
    warnings: list[str] = field(default_factory=list)

    def names(self, action: Action) -> set[str]:
        return {step.name for step in self.steps if step.action == action}


def loses_something(before: Confinement | None, now: Sandbox | None, tightened: Collection[str] = ()) -> bool:
    """Whether a sandbox must stop before anything else is done. `tightened` are narrowed while it runs."""
    if now is None or now.state == "absent":
        return True
    return before is not None and before.state == "present" and not set(fields.narrowed(before, now)) <= set(tightened)


def plan(
    sandboxes: Sequence[Sandbox], observed: Mapping[str, Observed], retired: Collection[str], lives_on: bool
) -> Plan:
    """`retired` have been stopped already, though in a dry run they were observed as they were."""
    result = Plan()
    # Deletions first, since they make room.
    for sandbox in sorted(sandboxes, key=lambda each: each.state != "absent"):
        name, seen = sandbox.name, observed[sandbox.name]
        if problem := _problem(sandbox, seen):
            result.problems[name] = problem
            # Its old settings may grant what the new ones withdraw.
            is_active = seen.presence.is_active and name not in retired
            result.steps.extend([Step(name, Action.RETIRE)] if is_active else [])
        elif seen.fit is None:
            result.steps.extend([Step(name, Action.DELETE)] if seen.presence.exists else [])
        else:
            result.warnings.extend(_warnings(sandbox, seen, seen.fit))
            for action in _actions(sandbox, seen, seen.fit, name in retired, lives_on):
                detail = seen.fit.missing_image if action == Action.BUILD else ""
                if not detail or all(step.detail != detail for step in result.steps):
                    result.steps.append(Step(name, action, detail))
    return result


def _problem(sandbox: Sandbox, seen: Observed) -> str:
    if seen.problems:
        return "\n".join(seen.problems)
    if sandbox.state == "absent" and seen.unsaved:
        return (
            f"sandbox {sandbox.name!r}, state: there are changes in its {' and '.join(seen.unsaved)} ({seen.place}). "
            "To review and save them, set state: stopped. To delete them, add discard: true."
        )
    if not seen.has_workspace and "workspace" in seen.unsaved:
        return (
            f"sandbox {sandbox.name!r}, workspace.src: the present clone has changes or snapshots. Put src back to "
            f"{seen.source!r} and save them, or run once with state: absent and discard: true."
        )
    return ""


def _takes_new_image(seen: Observed, fit: Fit) -> bool:
    return fit.has_old_image and not (fit.keeps_image or seen.is_braked or seen.unsaved or seen.source_problems)


def setup_waits(sandbox: Sandbox, parts: Sequence[str]) -> str:
    return (
        f"sandbox {sandbox.name!r}: its setup was not run, because there are changes in its {' and '.join(parts)}. "
        + preparation.remedy(sandbox)
    )


def _warnings(sandbox: Sandbox, seen: Observed, fit: Fit) -> Iterator[str]:
    if seen.presence.is_broken:
        yield f"sandbox {sandbox.name!r} is made anew, in place of what an interrupted creation or deletion left."
    keeps = f"sandbox {sandbox.name!r} keeps its old image, because"
    if fit.has_old_image and seen.source_problems:
        yield f"{keeps} its clone cannot be made again: {seen.source_problems[0]}"
    elif fit.has_old_image and seen.unsaved:
        how = "make another copy" if seen.is_copy else "run once with state: absent and discard: true"
        yield (
            f"{keeps} there are changes in its {' and '.join(seen.unsaved)}. "
            f"To take the new one, save your work and {how}."
        )
    if not _takes_new_image(seen, fit):
        if seen.in_the_way_of_setup:
            yield setup_waits(sandbox, seen.in_the_way_of_setup)
        yield from fit.warnings


def _actions(sandbox: Sandbox, seen: Observed, fit: Fit, is_retired: bool, lives_on: bool) -> list[Action]:
    is_renewed = _takes_new_image(seen, fit)
    is_new = is_renewed or not fit.is_created
    clones = sandbox.has_clone and (is_renewed or not seen.has_workspace)
    runs = seen.presence.is_running and not is_retired and not is_renewed
    may_run = sandbox.state == "present" and not seen.is_braked
    halts = runs and (clones or fit.needs_halt or fit.needs_disk or bool(fit.misowned) or not may_run)
    starts = lives_on and may_run and (halts or not runs)
    # One that keeps an old image may lack what is now declared, and has been warned about.
    is_current = may_run and (is_renewed or not fit.has_old_image)
    is_set_up = seen.is_set_up and not (is_new or clones)
    due = {
        Action.BUILD: is_new and bool(fit.missing_image),
        Action.DELETE: is_renewed,
        Action.CREATE: is_new,
        Action.HALT: halts,
        Action.DISK: fit.needs_disk,
        Action.CLONE: clones,
        Action.GIVE: bool(fit.misowned) and not is_renewed,
        Action.CONFIGURE: is_new or is_retired or fit.needs_disk or not seen.has_settings,
        Action.START: starts,
        Action.UPDATE: lives_on and not starts and (is_new or is_retired or fit.needs_update),
        # A jail's home is set up from inside.
        Action.SEED: (may_run or not lives_on) and (is_new or not fit.has_home or not seen.is_seeded),
        Action.CHECK: is_current
        and any(each.checks for each in sandbox.components)
        and (is_new or not seen.is_checked),
        Action.SETUP: may_run
        and bool(sandbox.setup)
        and not is_set_up
        and (is_renewed or not seen.in_the_way_of_setup),
    }
    return [action for action in Action if due.get(action)]
