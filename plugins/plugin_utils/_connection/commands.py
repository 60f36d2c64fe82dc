"""The command lines that take a task from a sandbox's host into the sandbox. SSH carries only text for a shell."""

from __future__ import annotations

import shlex

from ansible.errors import AnsibleError

from ...module_utils._base.display import printable

KEYLESS = "/usr/local/bin/keyless"
JEXEC = "/usr/sbin/jexec"
_ROOTS_ENVIRONMENT = ("HOME=/root", "USER=root", "LOGNAME=root", "LANG=C.UTF-8")
_ROOTS_PATH = "PATH=/sbin:/bin:/usr/sbin:/usr/bin:/usr/local/sbin:/usr/local/bin"
_NO_JAILS = "ansible_ssh_keyless_root needs a FreeBSD jail. On a workstation, tasks run as the agent."


def on_host(name: str, script: str, marker: str, *, as_root: bool, has_input: bool) -> str:
    """Its stdout has `marker` before the script's own, if the sandbox was entered."""
    if name.startswith("-"):
        raise AnsibleError(f"ansible_ssh_keyless_sandbox: {name!r} is not the name of a sandbox.")
    inside = ["/bin/sh", "-c", f"printf {marker}; {script}"]
    line = _as_root(name, inside) if as_root else f"exec {shlex.join([KEYLESS, 'run', name, '--', *inside])}"
    # Ansible leaves stdin open when it has nothing to send.
    return shlex.join(["/bin/sh", "-c", line if has_input else f"{line} </dev/null"])


def _as_root(name: str, inside: list[str]) -> str:
    """`keyless run` comes first, since it refuses a jail that is not a sandbox, is stopped, or is not confined."""
    ask = shlex.join([KEYLESS, "run", name, "--", "/usr/bin/printenv", "http_proxy"])
    proxies = " ".join(f'{variable}="$gate"' for variable in ("http_proxy", "https_proxy", "HTTP_PROXY", "HTTPS_PROXY"))
    enter = shlex.join([*_ROOTS_ENVIRONMENT, _ROOTS_PATH, JEXEC, name, *inside])
    return (
        f"test -x {JEXEC} || {{ echo {shlex.quote(_NO_JAILS)} >&2; exit 1; }}; "
        f"gate=$({ask} </dev/null) && umask 022 && exec /usr/bin/env -i {proxies} {enter}"
    )


def quoted(message: bytes) -> str:
    """The end of a message that may be the sandbox's, without its control characters."""
    return printable(" ".join(message[-2000:].decode(errors="replace").split()), keep="\\")
