"""In a live sandbox on Linux: start each command that joins it. A child of this process inherits all its confinement.

Standard input brings a listening socket, whose file only root can reach. A caller sends three streams, a line with the
job, and then signals. It gets one byte when the command is about to start, and one with its status.
"""

from __future__ import annotations

import contextlib
import ctypes
import json
import os
import signal
import socket
from typing import NoReturn

from . import job

_SET_DUMPABLE, _SET_CHILD_SUBREAPER = 4, 36
_LIBC = ctypes.CDLL(None)


def forever() -> NoReturn:
    # The agent has the same uid, and could otherwise take the socket, or another command's streams.
    _LIBC.prctl(_SET_DUMPABLE, 0, 0, 0, 0)
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)
    with socket.socket(fileno=os.dup(0)) as delivery:
        door = socket.socket(fileno=socket.recv_fds(delivery, 1, 1)[1][0])
    while True:
        # At the limit on processes or files, this caller is turned away, and the sandbox goes on.
        with contextlib.suppress(OSError), door.accept()[0] as caller:
            if os.fork() == 0:
                try:
                    door.close()
                    _serve(caller)
                finally:
                    os._exit(0)


def _serve(caller: socket.socket) -> None:
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)
    _LIBC.prctl(_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
    streams = socket.recv_fds(caller, 1, 3)[1]
    for number, stream in enumerate(streams):
        os.dup2(stream, number)
        os.close(stream)
    with caller.makefile("rb") as lines:
        given = json.loads(lines.readline())
    caller.sendall(b"\0")
    try:
        status = job.run(given, caller.fileno(), _kill_children)
    finally:
        # As in a sandbox that lasts for one command, what the command leaves running ends with it.
        with contextlib.suppress(ChildProcessError):
            while True:
                _kill_children()
                os.wait()
    caller.sendall(bytes([status]))


def _kill_children() -> None:
    with open(f"/proc/self/task/{os.getpid()}/children", encoding="ascii") as children:
        for pid in children.read().split():
            with contextlib.suppress(ProcessLookupError):
                os.kill(int(pid), signal.SIGKILL)
