"""Run an engine on one snippet, and hold it to its limits.

The engine reads its job, as JSON, to the end of stdin. On stdout it writes the job's marker once it has started, then
whatever the snippet prints, the marker again, and a reply: {"result": ...}, {"error": TEXT} or {"limit": "memory"}.
The snippet shares that process, so all of this is untrusted.
"""

from __future__ import annotations

import contextlib
import json
import math
import os
import pwd
import resource
import secrets
import select
import signal
import subprocess
import threading
import time
from collections.abc import Iterator
from pathlib import Path
from typing import IO, Any

from .._base import display, system
from .._base.commands import run
from .._base.errors import KeylessError
from .engines import Engine
from .request import Limits

START_SECONDS = 120
# Seconds between two looks at the memory. Outside Linux, each one starts a process.
_INTERVAL = 0.02 if system.NAME == "linux" else 0.1
# What V8 asks for and never touches.
_DATA_ALLOWANCE = 1 << 30
# For an engine's own messages before it has started.
_NOISE_ALLOWANCE = 1 << 16
_MOST_DIGITS = 4300


def evaluate(engine: Engine, source: bytes, limits: Limits) -> dict[str, Any]:
    if len(source) > limits.max_input:
        return _exceeded("input", limits)
    try:
        text = source.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        return {"ok": False, "error": f"The snippet is not UTF-8, at byte {error.start}."}
    marker = f"<{secrets.token_hex(16)}>"
    transcript = Transcript(marker.encode())
    with _running(engine, limits, json.dumps({**engine.job, "marker": marker, "source": text}).encode()) as process:
        limit = _watch(process, transcript, engine, limits)
    noise, printed, reply = transcript.parts()
    if not transcript.has_started and limit != "memory":
        reason = f"it took over {START_SECONDS} seconds" if limit == "time" else _ending(process.returncode)
        raise KeylessError(f"The engine {engine.name} did not start: {reason}. {noise.decode(errors='replace')}")
    if limit:
        outcome = _exceeded(limit, limits)
    elif reply is not None:
        outcome = read_reply(reply, limits)
    elif b"Fatal JavaScript out of memory" in printed or b"Fatal process out of memory" in printed:
        outcome, printed = _exceeded("memory", limits), printed.partition(b"\n<--- Last few GCs")[0]
    else:
        outcome = {"ok": False, "error": f"The snippet gave no result: {_ending(process.returncode)}."}
    return {**outcome, "output": printed[: limits.max_output].decode(errors="replace")} if printed else outcome


class Transcript:
    def __init__(self, marker: bytes) -> None:
        self._marker, self._data = marker, bytearray()
        self._start = -1

    @property
    def has_started(self) -> bool:
        return self._start >= 0

    def add(self, chunk: bytes) -> None:
        self._data += chunk
        if not self.has_started:
            self._start = self._data.find(self._marker)

    def is_longer_than(self, size: int) -> bool:
        if not self.has_started:
            return len(self._data) > _NOISE_ALLOWANCE
        return len(self._data) - self._start > size + 2 * len(self._marker) + len('{"result": }')

    def parts(self) -> tuple[bytes, bytes, bytes | None]:
        """The engine's messages, what the snippet printed, and the reply."""
        noise, printed, reply = [*bytes(self._data).split(self._marker, 2), None, None][:3]
        return noise or b"", printed or b"", reply


def read_reply(reply: bytes, limits: Limits) -> dict[str, Any]:
    try:
        # A thread or a worker of the snippet's may have printed more after it.
        fields = json.JSONDecoder(parse_int=_integer, parse_float=_finite, parse_constant=_finite).raw_decode(
            reply.decode(errors="replace")
        )[0]
        # What can just be read may be too deep to write.
        json.dumps([[[[fields]]]])
    except (ValueError, RecursionError) as error:
        return {"ok": False, "error": f"The result cannot be read: {error}"}
    if isinstance(fields, dict) and "result" in fields:
        return {"ok": True, "result": fields["result"]}
    if isinstance(fields, dict) and isinstance(fields.get("error"), str):
        return {"ok": False, "error": fields["error"]}
    if fields == {"limit": "memory"}:
        return _exceeded("memory", limits)
    return {"ok": False, "error": "The result cannot be read: the snippet has tampered with the engine."}


def _integer(text: str) -> int:
    # Older Pythons have no such bound, and take quadratic time.
    if len(text) > _MOST_DIGITS:
        raise ValueError(f"a number has over {_MOST_DIGITS} digits")
    return int(text)


def _finite(text: str) -> float:
    if not math.isfinite(float(text)):
        raise ValueError("a number is not finite")
    return float(text)


def _exceeded(limit: str, limits: Limits) -> dict[str, Any]:
    what, option = {
        "input": (f"is longer than {display.size(limits.max_input)}", "--max-input"),
        "output": (f"gave more than {display.size(limits.max_output)} of result and output", "--max-output"),
        "memory": (f"and its engine needed more than {display.size(limits.memory)} of memory", "--memory"),
        "time": (f"ran for more than {limits.timeout:g} s", "--timeout"),
    }[limit]
    return {"ok": False, "error": f"The snippet {what}. {option} raises the limit.", "limit": limit}


def _ending(status: int) -> str:
    return f"its process ended with status {status}" if status >= 0 else f"its process ended on signal {-status}"


@contextlib.contextmanager
def _running(engine: Engine, limits: Limits, job: bytes) -> Iterator[subprocess.Popen[bytes]]:
    def end(number: int, _frame: object) -> None:
        raise SystemExit(128 + number)

    with contextlib.ExitStack() as stack:
        for number in (signal.SIGHUP, signal.SIGQUIT, signal.SIGTERM):
            if signal.getsignal(number) == signal.SIG_DFL:
                stack.callback(signal.signal, number, signal.signal(number, end))
        try:
            process = subprocess.Popen(
                engine.argv,
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
                cwd="/",
                env=engine.env,
                start_new_session=True,
                preexec_fn=lambda: _restrict(limits),
            )
        except subprocess.SubprocessError as error:
            raise KeylessError("The engine's limits cannot be put in force, so it does not start.") from error
        stack.enter_context(process)
        feeder = threading.Thread(target=_feed, args=(process.stdin, job), daemon=True)
        stack.callback(feeder.join)
        stack.callback(process.kill)
        feeder.start()
        yield process


def _restrict(limits: Limits) -> None:
    """Runs in the new process, before it starts any program."""
    # These two end an engine whose supervisor was killed. Processor time adds up over threads.
    seconds = START_SECONDS + math.ceil(limits.timeout) + 1
    signal.alarm(seconds)
    ceilings = {resource.RLIMIT_CPU: seconds * (os.cpu_count() or 1), resource.RLIMIT_CORE: 0, resource.RLIMIT_FSIZE: 0}
    if system.NAME == "linux":
        # It bounds what can be taken between two looks at the memory.
        ceilings[resource.RLIMIT_DATA] = limits.memory + _DATA_ALLOWANCE
    for limit, value in ceilings.items():
        present = resource.getrlimit(limit)[1]
        lower = value if present == resource.RLIM_INFINITY else min(value, present)
        resource.setrlimit(limit, (lower, lower))
    if os.geteuid() == 0:
        nobody = pwd.getpwnam("nobody")
        os.setgroups([nobody.pw_gid])
        os.setgid(nobody.pw_gid)
        os.setuid(nobody.pw_uid)


def _feed(pipe: IO[bytes], job: bytes) -> None:
    with contextlib.suppress(BrokenPipeError), pipe:
        pipe.write(job)


def _watch(process: subprocess.Popen[bytes], transcript: Transcript, engine: Engine, limits: Limits) -> str | None:
    """Until the engine ends, or passes the limit that is returned."""
    streams = [process.stdout] if process.stdout else []
    deadline, next_look = time.monotonic() + START_SECONDS, 0.0
    while streams or process.poll() is None:
        for stream in select.select(streams, [], [], _INTERVAL if streams else 0.002)[0]:
            chunk, had_started = os.read(stream.fileno(), 1 << 16), transcript.has_started
            transcript.add(chunk)
            if not chunk:
                streams = []
            if transcript.has_started and not had_started:
                deadline = time.monotonic() + limits.timeout
        if transcript.is_longer_than(limits.max_output):
            return "output"
        if time.monotonic() > deadline:
            return "time"
        if not engine.limits_own_memory and time.monotonic() > next_look:
            if resident(process.pid) > limits.memory:
                return "memory"
            next_look = time.monotonic() + _INTERVAL
    return None


def resident(pid: int) -> int:
    """Bytes, or 0 once it has ended. V8 reserves far more address space than it uses, so no rlimit can say."""
    if system.NAME != "linux":
        return int(run(["ps", "-o", "rss=", "-p", str(pid)], check=False).stdout.strip() or 0) << 10
    try:
        pages = int(Path(f"/proc/{pid}/statm").read_bytes().split()[1])
        # The engine is below bubblewrap.
        children = Path(f"/proc/{pid}/task/{pid}/children").read_bytes().split()
    except (FileNotFoundError, ProcessLookupError):
        return 0
    return pages * os.sysconf("SC_PAGE_SIZE") + sum(resident(int(child)) for child in children)
