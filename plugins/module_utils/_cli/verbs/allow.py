"""`keyless allow`."""

from __future__ import annotations

import argparse
import json
import os
import pwd

from ..._backends.choice import for_this_host
from ..._gate import allowing, openings, register, wanted
from ..._model import egress, values
from ..decisions import opening_as_json
from ..output import remark, say, say_json, timestamp
from ..verb import JSON, NAME, Verb, argument, either, flag, seconds_in

_AN_HOUR = 3600


def allow(options: argparse.Namespace) -> int:
    if not options.hosts and not options.revoke:
        options.refuse("name a host, such as pypi.org. `keyless status` shows what is open")
    return _revoke(options) if options.revoke else _open(options)


def _open(options: argparse.Namespace) -> int:
    name, user = options.name, os.environ.get("SUDO_USER") or os.environ.get("DOAS_USER")
    bypassed = tuple(filter(None, for_this_host().settings.find(name).env.get("no_proxy", "").split(",")))
    seconds, user = options.seconds or _AN_HOUR, user or pwd.getpwuid(os.getuid()).pw_name
    opened, declared = allowing.open_for(name, options.hosts, seconds, user, remark)
    line = f"egress: {json.dumps(values.as_list(options.hosts, split=True), ensure_ascii=False)}" if opened else None
    if options.json:
        listed = [egress.authority(*each) for each in declared]
        say_json({"sandbox": name, "opened": list(map(opening_as_json, opened)), "declared": listed, "line": line})
    else:
        if declared:
            say(f"`egress` already lets {name} reach {allowing.listing(declared)}.")
        if opened:
            who = f"{name} and its copies" if wanted.load().sandbox(name).copies else name
            hosts = allowing.listing([each.destination for each in opened])
            say(f"{who} may reach {hosts} until {timestamp(opened[0].until)}.")
            declarer = register.template_of(name)
            say(f"To keep that, merge this into what the sandbox {declarer} declares, and run site.yml:")
            say(f"  {line}")
    for host in dict.fromkeys(each.destination.host for each in opened):
        if egress.is_loopback(host) or host.endswith(bypassed):
            remark(f"Most clients do not ask the gate about {host}. Use one that can be made to: curl --noproxy ''.")
            break
    return 0


def _revoke(options: argparse.Namespace) -> int:
    name = options.name
    closed, still_open = allowing.revoke(name, options.hosts, remark)
    if options.json:
        listed = [egress.authority(*each) for each in still_open]
        say_json({"sandbox": name, "revoked": list(map(opening_as_json, closed)), "still_open": listed})
    elif closed:
        say(f"Revoked for {name}: {allowing.listing([each.destination for each in closed])}.")
    if not closed:
        held = openings.notice(name, wanted.load().openings_of(name))
        remark(f"{name} has no {'such ' if options.hosts else ''}opening of its own. {held}".strip())
    if still_open:
        remark(f"{name} still reaches {allowing.listing(still_open)}. `keyless why` says by which rule.")
    return int(bool(still_open) or (bool(options.hosts) and not closed))


VERB = Verb(
    allow,
    "open a host to a sandbox for a while",
    [
        NAME,
        argument("hosts", metavar="HOST", nargs="*", help="as in `egress`: a name, HOST:PORT, *.DOMAIN or @PRESET"),
        either(
            argument(
                "--for", dest="seconds", metavar="TIME", type=seconds_in, help="such as 10m or 2d; 1h if left out"
            ),
            flag("--revoke", "close it now; without HOST, all of the sandbox's openings"),
        ),
        JSON,
    ],
    ["alpha pypi.org", "alpha @pypi git.example.org:22 --for 10m", "alpha pypi.org --revoke"],
    "A host without a port means ports 80 and 443. A template's opening is its copies' too.\n"
    "--revoke ends with 1 if HOST had no opening, or if another rule keeps a host open.",
)
