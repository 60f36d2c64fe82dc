"""Start an image's agent and toolchains as a sandbox will: as the agent, with its settings and under its limits."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from ..._base import files, roots
from ..._base.errors import KeylessError
from ..._model.sandbox import Sandbox
from ..._sandbox import agent_setup
from ..._systems.bastille import inside, lifecycle
from . import home, planning, store
from .links import Plan

#: The builder has it where a sandbox has its settings.
SETTINGS = roots.RUN / "image-settings"
_SECONDS = 600
_TIDY = 'pw userdel agent; rm -rf "$2"; find -x /tmp /var/tmp -depth -uid "$1" -delete'


def failures(builder: str, sandbox: Sandbox, plan: Plan) -> dict[str, str]:
    """Why each component that fails does so, by its title."""
    if not any(each.checks for each in sandbox.components):
        return {}
    setup = agent_setup.prepare(sandbox, store.places(plan.gate, plan.gate_ports))
    uid, limits = plan.builder(builder).uid, store.rctl_limits(sandbox.limits)
    variables = [f"{name}={value}" for name, value in {**planning.ENVIRONMENT, **setup.env}.items()]
    as_agent = ["limits", "-n", str(limits["openfiles"]), *home.as_agent((uid, uid)), "env", "-i", *variables]
    files.write_all(agent_setup.settings_files(SETTINGS, setup.files))
    home.make_account(builder, (uid, uid))
    home.put_in_home(builder, (uid, uid), setup.home_files)
    lifecycle.set_limits(builder, limits, {})
    found = {each.title: _first_failure(builder, as_agent, each.checks) for each in sandbox.components}
    lifecycle.set_limits(builder, {}, limits)
    inside.run(builder, ["sh", "-ec", _TIDY, "sh", str(uid), store.HOME])
    return {title: failure for title, failure in found.items() if failure}


def _first_failure(builder: str, as_agent: Sequence[str], checks: Mapping[str, Sequence[str]]) -> str:
    try:
        for program, arguments in checks.items():
            inside.run(builder, [program, *arguments], behind=as_agent, timeout=_SECONDS)
    except KeylessError as error:
        return str(error)
    return ""
