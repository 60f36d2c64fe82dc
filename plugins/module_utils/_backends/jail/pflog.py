"""Read what pf has refused. tcpdump decodes only the packets' headers, and looks up no name."""

from __future__ import annotations

import contextlib
import functools
import os
import re
import subprocess
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

from ..._base.commands import find_program, run, wait_until
from ..._base.errors import KeylessError
from ..._gate import decisions
from ..._gate.decisions import Decision
from ..._model.egress import authority
from ..._systems.freebsd import rcconf
from . import links
from .links import Link

_TCPDUMP = ["tcpdump", "-n", "-e", "-q", "-tt"]
_PID_FILE = Path("/var/run/pflogd.pid")
_LINE = re.compile(
    r"(?P<time>[0-9]+\.[0-9]+) rule .*?: block (?P<way>in|out) on (?P<interface>\S+): (?:IP6? )?"
    # pflogd keeps too little of an IPv6 packet, and tcpdump then writes "[|udp]".
    r"(?P<source>[0-9a-f.:]+) > (?P<target>[0-9a-f.:]+): +(?:\[\|)?(?P<protocol>\w+)"
)


def _split(end: str, protocol: str) -> tuple[str, str]:
    address, _dot, port = end.rpartition(".")
    return (address, port) if protocol in ("TCP", "UDP") else (end, "")


def parse(line: str, link: Link) -> Decision | None:
    """None unless the packet came from this jail, or was for it."""
    found = _LINE.match(line)
    if not found:
        return None
    protocol = found["protocol"].upper()
    source, (address, port) = _split(found["source"], protocol)[0], _split(found["target"], protocol)
    on_its_link = link.mode != "loopback" and found["interface"] == link.interface
    if source == link.address or (on_its_link and found["way"] == "in"):
        # That is what a loopback jail's 127.0.0.1 becomes.
        address, reason = "127.0.0.1" if address == link.address else address, "not_in_direct"
        target = authority(address, port) if port else address
    elif address == link.address:
        reason, target = "not_in_ports", f"port {port or '-'} from {source}"
    else:
        return None
    return Decision(float(found["time"]), "firewall", False, reason, protocol, target)


def refusals(lines: Sequence[str], name: str) -> list[Decision]:
    """A probe that another jail sent at this one is left to that jail's `log --probes`."""
    every = links.require().links if lines else {}
    senders, runs_of = {link.address: each for each, link in every.items()}, functools.cache(decisions.probe_runs)

    def is_anothers_probe(line: str, found: Decision) -> bool:
        sender = senders.get(found.target.rpartition(" from ")[2]) if found.reason == "not_in_ports" else None
        if sender is None or (sent := parse(line, every[sender])) is None:
            return False
        return any(run.explains(sent) for run in runs_of(sender))

    parsed = ((line, parse(line, every[name])) for line in lines if name in every)
    return [found for line, found in parsed if found and not is_anothers_probe(line, found)]


def stored_lines() -> list[str]:
    """Since newsyslog last rotated the file."""
    path = Path(rcconf.read("pflog_logfile")["pflog_logfile"] or "/var/log/pflog")
    if not path.exists() or not find_program("tcpdump"):
        raise KeylessError("pf's refusals are not being recorded. Run `service pflog start`.")
    # pflogd writes once a minute, and on this signal.
    before = path.stat().st_size
    if run(["pkill", "-ALRM", "-F", str(_PID_FILE)], check=False).returncode == 0:
        wait_until(lambda: path.stat().st_size != before, 0.7)
    # It fails on a last packet that is half written, after it has printed the others.
    return run([*_TCPDUMP, "-r", str(path)], check=False).stdout.splitlines()


@contextlib.contextmanager
def live_lines() -> Iterator[Callable[[], list[str]]]:
    """Each call gives the lines since the last, without waiting."""
    command = [find_program("tcpdump") or "tcpdump", *_TCPDUMP[1:], "-l", "-i", "pflog0"]
    reader, writer = os.pipe()
    os.set_blocking(reader, False)
    rest = b""

    def read() -> list[str]:
        nonlocal rest
        with contextlib.suppress(BlockingIOError):
            rest += os.read(reader, 1 << 20)
        *lines, rest = rest.split(b"\n")
        return [line.decode("latin-1") for line in lines]

    with open(reader, "rb"), open(writer, "wb") as output:
        process = subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=output, stderr=subprocess.DEVNULL)
        try:
            yield read
        finally:
            process.kill()
            process.wait()
