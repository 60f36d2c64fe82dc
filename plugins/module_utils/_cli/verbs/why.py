"""`keyless why`: gather what the host knows, and print the explanation."""

from __future__ import annotations

import argparse
import contextlib
import dataclasses
import functools
import os
import socket
from collections.abc import Sequence

from ..._backends.choice import for_this_host
from ..._base import system
from ..._base.display import printable
from ..._base.errors import KeylessError
from ..._gate import brake, queries, register, wanted
from ..._gate.wanted import Wanted
from ..._model import egress
from ..._model.sandbox import Workspace
from ..._sandbox import explain, sources
from ..._sandbox.backend import Grant
from ..output import say, say_json
from ..verb import JSON, NAME, Verb, argument, flag


def why(options: argparse.Namespace) -> int:
    backend, name, target = for_this_host(), options.name, options.target
    launch = backend.settings.find(name)
    sandbox = launch.sandbox
    if target.startswith(("/", "./", "../")) or target in (".", ".."):
        target = os.path.abspath(target).replace("//", "/")
        answer = _about_a_path(target, options.write, backend.grants(name), sandbox.workspace)
    elif options.write:
        raise KeylessError("--write is for a path, which begins with / or ./")
    else:
        gate, asked = wanted.as_it_stands(), explain.parse_destination(target)
        target = egress.authority(*asked)
        of_gate = functools.partial(explain.host, gate=gate, sandbox=sandbox, resolve=_resolver(gate))
        answer = explain.as_clients_see_it(asked, of_gate, sandbox, launch.env, shares_loopback=system.NAME == "macos")
        if answer.allowed and gate.settings.dns_servers and queries.led_to_a_private_address(name, asked.host):
            reason = "It is listed, but when last tried it led to a private address, which `egress` must list too."
            answer = explain.Answer(False, reason, answer.rule)
    if answer.allowed and (brake.is_on(name) or sandbox.state != "present"):
        declared = "a change to `state` or `copies` of its template" if register.has(name) else "state: present"
        how = f"`keyless start {brake.holder(name)}`" if brake.is_on(name) else declared
        answer = explain.Answer(False, f"{name} is stopped. After {how}, it is allowed: {answer.reason}", answer.rule)
    if brake.is_on(name):
        answer = dataclasses.replace(answer, command=None)
    if options.json:
        say_json({"sandbox": name, "target": target, **dataclasses.asdict(answer)})
    else:
        lines = [f"{'allowed' if answer.allowed else 'refused'}: {target}", answer.reason]
        if answer.command:
            lines += ["To open it for an hour:", f"  {answer.command}"]
        if answer.line:
            declared = register.template_of(name)
            lines += [
                f"To allow it, merge this into what the sandbox {declared} declares, and run site.yml:",
                f"  {answer.line}",
            ]
        say("\n".join(printable(line, keep="\\") for line in lines))
    return int(not answer.allowed)


def _about_a_path(path: str, write: bool, grants: Sequence[Grant], workspace: Workspace) -> explain.Answer:
    """One that exists on the host is the host's, and counts as where its links lead."""
    if os.path.exists(path):
        path = os.path.realpath(path)
        grants = [grant for grant in grants if not grant.apart or grant.inside == path]
    grants = [one._replace(source=one.source and os.path.realpath(one.source)) for one in grants]
    if workspace.src and workspace.src.startswith("/"):
        workspace = dataclasses.replace(workspace, src=os.path.realpath(workspace.src))
    return explain.path(path, write, grants, workspace, sources.refusal_to_mount(path))


def _resolver(gate: Wanted) -> explain.Resolver:
    def resolve(name: str) -> list[egress.Address] | None:
        if gate.settings.dns_servers:
            return None
        with contextlib.suppress(OSError, UnicodeError):
            found = (egress.as_address(str(each[4][0])) for each in socket.getaddrinfo(name, None))
            return list(dict.fromkeys(filter(None, found)))
        return []

    return resolve


VERB = Verb(
    why,
    "say whether a host or a path is allowed, and by which rule",
    [
        NAME,
        argument("target", metavar="HOST[:PORT]|PATH", help="a URL works too; a path begins with / or ."),
        flag("--write", "ask about writing the path, not reading it"),
        JSON,
    ],
    ["alpha pypi.org", "alpha git.example.org:22", "alpha /srv/docs --write"],
    "It ends with 0 if that is allowed, and 1 if not. A host without a port means port 443.",
)
