"""`keyless why`: gather what the host knows, and print the explanation."""

from __future__ import annotations

import argparse
import contextlib
import dataclasses
import os
import socket
from collections.abc import Mapping, Sequence
from typing import Any

from .._base.display import printable
from .._base.errors import KeylessError
from .._gate import brake, wanted
from .._gate.wanted import Wanted
from .._model import egress
from .._sandbox import explain, sources
from .._sandbox.backend import Grant
from .._sandbox.review.work import operations
from . import log
from .output import say, say_json


def why(options: argparse.Namespace) -> int:
    host, name, target = operations(), options.name, options.target
    settings = host.settings(name)
    if target.startswith(("/", "./", "../")) or target in (".", ".."):
        target = os.path.abspath(target).replace("//", "/")
        answer = _about_a_path(target, options.write, host.grants(name), settings.declared["workspace"])
    elif options.write:
        raise KeylessError("--write is for a path, which begins with / or ./")
    else:
        gate, (destination, port) = wanted.load(), explain.parse_destination(target)
        target = explain.authority(destination, port)
        answer = explain.host(destination, port, gate, name, settings.declared["direct"], _resolver(gate))
        if answer.allowed and gate.dns_servers and _led_to_a_private_address(name, destination):
            reason = "It is listed, but when last tried it led to a private address, which `egress` must list too."
            answer = explain.Answer(False, reason, answer.rule)
    if answer.allowed and (brake.is_on(name) or settings.state != "present"):
        how = f"`keyless start {name}`" if brake.is_on(name) else "state: present"
        answer = explain.Answer(False, f"{name} is stopped. After {how}, it is allowed: {answer.reason}", answer.rule)
    if options.json:
        say_json({"sandbox": name, "target": target, **dataclasses.asdict(answer)})
    else:
        lines = [f"{'allowed' if answer.allowed else 'refused'}: {target}", answer.reason]
        if answer.line:
            lines += [
                f"To allow it, merge this into what the sandbox {name} declares, and run site.yml:",
                f"  {answer.line}",
            ]
        say("\n".join(printable(line, keep="\\") for line in lines))
    return int(not answer.allowed)


def _about_a_path(path: str, write: bool, grants: Sequence[Grant], workspace: Mapping[str, Any]) -> explain.Answer:
    """One that exists on the host is the host's, and counts as where its links lead."""
    if os.path.exists(path):
        path = os.path.realpath(path)
        grants = [grant for grant in grants if not grant.apart or grant.inside == path]
    grants = [dataclasses.replace(one, source=one.source and os.path.realpath(one.source)) for one in grants]
    if (workspace["src"] or "").startswith("/"):
        workspace = {**workspace, "src": os.path.realpath(workspace["src"])}
    return explain.path(path, write, grants, workspace, sources.refusal_to_mount(path))


def _led_to_a_private_address(name: str, destination: str) -> bool:
    tries = (each for each in reversed(log.recent(name, 0, [])) if each.target.rpartition(":")[0] == destination)
    reasons = (each.reason for each in tries if each.reason in ("allowed", "internal_address"))
    return next(reasons, "") == "internal_address"


def _resolver(gate: Wanted) -> explain.Resolver:
    def resolve(name: str) -> list[egress.Address] | None:
        if gate.dns_servers:
            return None
        with contextlib.suppress(OSError, UnicodeError):
            found = (egress.as_address(str(each[4][0])) for each in socket.getaddrinfo(name, None))
            return list(dict.fromkeys(filter(None, found)))
        return []

    return resolve
