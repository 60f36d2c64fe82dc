"""A policy as an SBPL profile. Pure: the file system is seen only through `read_link`.

Seatbelt tries an operation's filtered rules from last to first, then its unfiltered rule, then the wildcard above it.
So the unfiltered rules come first and the filtered denies last, and a deny names each specific operation that is
allowed anywhere, as well as the wildcard.
"""

from __future__ import annotations

from dataclasses import dataclass

from . import baseline
from .grants import Grants, resolve_grants
from .paths import ReadLink, ancestors, no_links, within
from .policy import Policy
from .protections import Protections
from .syntax import filters, rule, string

HEADER = "; Written by keyless.sandbox. Changes made here are overwritten.\n"
_WRITE = "file-write* file-write-data file-link"
_READ = "file-read* file-read-metadata file-ioctl file-clone file-map-executable process-exec"
_TERMINAL = "file-read* file-write-data"
_ANY_TERMINAL = f"(regex {string(baseline.TERMINALS)})"
_ALLOCATED_HERE = '(extension "com.apple.sandbox.pty")'
_NAMED_TERMINAL = '(literal (param "TTY"))'


@dataclass(frozen=True)
class Profile:
    text: str
    warnings: tuple[str, ...]


def render(policy: Policy, read_link: ReadLink = no_links) -> Profile:
    grants = resolve_grants(policy, read_link)
    protections = Protections(policy, grants, read_link)
    sections = {
        "Closed unless a later rule opens it. (deny default) alone leaves some of these open.": _fallbacks(policy),
        "Processes and system services": _processes(policy),
        "System files": _system_files(policy),
        "Devices and terminals": _devices(),
        "Declared files": _declared_files(policy, grants),
        "Network": _network(policy, grants),
        "Denies, last so that they win": _denies(policy, grants, protections),
    }
    body = "".join(f"\n; {title}\n" + "\n".join(rules) + "\n" for title, rules in sections.items() if rules)
    return Profile(f"{HEADER}(version 1)\n{body}", _grants_without_effect(grants, protections))


def _fallbacks(policy: Policy) -> list[str]:
    closed = ("process-info*", "nvram*", "file-link", "appleevent-send", "lsopen", "job-creation")
    return [
        f"(deny default (with message {string(policy.tag)}))",
        *(f"(deny {operation})" for operation in (*closed, "user-preference-write")),
    ]


def _processes(policy: Policy) -> list[str]:
    opened = [service for feature in policy.allow for service in baseline.FEATURES[feature]]
    sysctls = [*filters("sysctl-name-prefix", baseline.SYSCTL_PREFIXES), *filters("sysctl-name", baseline.SYSCTLS)]
    return [
        "(allow process-exec process-fork ipc-posix-sem pseudo-tty)",
        "(allow signal process-info* (target self) (target same-sandbox))",
        *rule("allow sysctl-read", sysctls),
        *rule("allow mach-lookup", filters("global-name", [*baseline.SERVICES, *opened, *policy.mach_services])),
    ]


def _system_files(policy: Policy) -> list[str]:
    cache = filters("regex", [baseline.XCRUN_CACHE])
    above = ancestors([*baseline.READ_TREES, *baseline.READ_FILES]) - set(baseline.READ_FILES)
    return [
        *rule("allow file-read* file-clone", filters("subpath", baseline.READ_TREES)),
        *rule("allow file-read*", [*filters("literal", baseline.READ_FILES), *cache]),
        *rule("allow file-read-metadata", filters("literal", [*above, *baseline.LINKS])),
        *rule("allow file-write*", cache if "xcrun_cache" in policy.allow else []),
    ]


def _devices() -> list[str]:
    return [
        *rule(f"allow {_TERMINAL} file-ioctl", [*filters("literal", baseline.DEVICES), '(subpath "/dev/fd")']),
        *rule("allow file-read-metadata file-ioctl", [_ANY_TERMINAL]),
        "; A terminal can be opened only if the sandbox allocated it, or `sandbox-exec -D TTY=...` names it.",
        *rule("allow file-read* file-write*", [f"(require-all {_ANY_TERMINAL} {_ALLOCATED_HERE})"]),
        f'(if (param "TTY") (allow {_TERMINAL} (require-all {_ANY_TERMINAL} {_NAMED_TERMINAL})))',
    ]


def _declared_files(policy: Policy, grants: Grants) -> list[str]:
    links = " file-link" if "hard_links" in policy.allow else ""
    return [
        *rule("allow file-read* file-clone", filters("subpath", grants.readable)),
        # Claude Code lists each directory above the one in which it works.
        *rule("allow file-read*", filters("literal", ancestors(grants.readable) - {"/"})),
        *rule("allow file-read-metadata", filters("literal", grants.links | ancestors(grants.links))),
        *rule(f"allow file-write*{links}", filters("subpath", grants.writable)),
    ]


def _network(policy: Policy, grants: Grants) -> list[str]:
    sockets = filters("subpath", grants.sockets)
    resolver = filters("literal", [baseline.RESOLVER_SOCKET] if "dns" in policy.allow else [])
    return [
        *rule("allow network-outbound", filters("remote tcp", (f"localhost:{port}" for port in policy.connect))),
        *rule("allow network-bind network-inbound", filters("local tcp", (f"localhost:{p}" for p in policy.listen))),
        *rule("allow system-socket", ["(socket-domain AF_UNIX)"] if sockets or resolver else []),
        *rule("allow network-outbound network-bind network-inbound", sockets),
        *rule("allow network-outbound file-read-metadata", resolver),
    ]


def _denies(policy: Policy, grants: Grants, protections: Protections) -> list[str]:
    hidden = protections.hidden.filters()
    has_sockets = grants.sockets or "dns" in policy.allow
    return [
        *rule(f"deny {_READ} {_WRITE}", hidden, policy.tag),
        *rule("deny network-outbound network-bind network-inbound", hidden if has_sockets else [], policy.tag),
        *rule(f"deny {_WRITE}", protections.read_only.filters(), policy.tag),
        *rule("deny file-write-unlink file-write-create", protections.pinned.filters(), policy.tag),
        *(_deny_other_terminals() if within("/dev", grants.readable) else []),
        "; Two calls that alter a file through a read-only descriptor, and typing into the terminal.",
        "(deny system-fcntl (fcntl-command 80 110))",
        "(deny file-ioctl (ioctl-command TIOCSTI))",
    ]


def _deny_other_terminals() -> list[str]:
    deny = f"(deny file-read-data file-write-data (require-all {_ANY_TERMINAL} (require-not {_ALLOCATED_HERE})"
    return [f'(if (param "TTY")\n  {deny} (require-not {_NAMED_TERMINAL})))\n  {deny})))']


def _grants_without_effect(grants: Grants, protections: Protections) -> tuple[str, ...]:
    warnings = []
    for path in sorted(grants.readable):
        closed = protections.hidden.trees | (protections.read_only.trees if path in grants.writable else set())
        cause = next((tree for tree in sorted(closed) if within(path, [tree])), None)
        if cause is not None:
            state = "closed" if cause in protections.hidden.trees else "read-only"
            warnings.append(
                f"{path!r} stays {state}, because the deny on {cause!r} wins. "
                "Narrow that deny or, if it is built in, name it in `unprotect`."
            )
    return tuple(warnings)
