"""Read what pf has refused. tcpdump decodes only the packets' headers, and looks up no name."""

from __future__ import annotations

import contextlib
import functools
import os
import re
import select
import subprocess
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from ..._base.commands import find_program, run, wait_until
from ..._gate import decisions
from ..._gate.decisions import Decision
from ..._model.egress import authority
from ..._systems.freebsd import rcconf
from . import links
from .links import Link

_PID_FILE = Path("/var/run/pflogd.pid")
_LINE = re.compile(
    r"(?P<time>[0-9]+\.[0-9]+) rule .*?: block (?P<way>in|out) on (?P<interface>\S+): (?:IP6? )?"
    # pflogd keeps too little of an IPv6 packet, and tcpdump then writes "[|udp]".
    r"(?P<source>[0-9a-f.:]+) > (?P<target>[0-9a-f.:]+): +(?:\[\|)?(?P<protocol>\w+)"
)
_IDENTIFIED = re.compile(r"(?P<head>.*? \[ridentifier (?P<uid>[0-9]+)\]: block out on \S+: )[0-9]+(?:\.[0-9]+){3}")


def with_true_sources(lines: Sequence[str], every: Iterable[Link]) -> list[str]:
    """What a loopback jail sends beyond the host is logged as from the gate's address."""
    addresses = {str(link.uid): link.address for link in every}

    def restored(line: str) -> str:
        found = _IDENTIFIED.match(line) if "ridentifier" in line else None
        if found is None or found["uid"] not in addresses:
            return line
        return found["head"] + addresses[found["uid"]] + line[found.end() :]

    return list(map(restored, lines))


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
    if protocol == "ICMP" and source == address:
        # pf's own answer to a datagram that it has refused.
        return None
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


def stored_lines() -> Iterator[list[str]]:
    """What pflogd has written since newsyslog last rotated its file."""
    path = Path(rcconf.read("pflog_logfile")["pflog_logfile"] or "/var/log/pflog")
    if path.exists():
        # pflogd writes once a minute, and on this signal.
        before = path.stat().st_size
        if run(["pkill", "-ALRM", "-F", str(_PID_FILE)], check=False).returncode == 0:
            wait_until(lambda: path.stat().st_size != before, 0.7)
        with decoded("-r", str(path)) as batches:
            yield from batches


@contextlib.contextmanager
def decoded(*source: str) -> Iterator[Iterator[list[str]]]:
    """tcpdump's lines, until it ends. A batch is empty after a second without any."""
    command = [find_program("tcpdump") or "tcpdump", "-n", "-e", "-q", "-tt", "-l", *source]

    def batches(output: int) -> Iterator[list[str]]:
        rest = data = b""
        while not (is_ready := select.select([output], [], [], 1)[0]) or (data := os.read(output, 1 << 20)):
            *lines, rest = (rest + data if is_ready else rest).split(b"\n")
            yield [line.decode("latin-1") for line in lines]

    reader, writer = os.pipe()
    with open(reader, "rb"):
        with open(writer, "wb") as output:
            process = subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=output, stderr=subprocess.DEVNULL)
        try:
            yield batches(reader)
        finally:
            process.kill()
            process.wait()
