"""`keyless eval --engine capsicum` on a real kernel. It needs only Python on the host, and no run of site.yml."""

import json
import shlex

import pytest
from ansible_collections.keyless.sandbox.plugins.action._host import library

from tests.freebsd.remote import PREFIX
from tests.support.snippets import USES_THE_LIBRARY

PYTHON = "/usr/local/bin/python3"
ECAPMODE = 94
UNPACK = """
import json, pathlib, sys
for name, text in json.load(sys.stdin).items():
    path = pathlib.Path(sys.argv[1], "keyless", name)
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text, "utf-8")
"""
# By way of libc, as a snippet would that has got past Python. Each value is 0 or an errno.
ATTEMPTS = """
import ctypes, os, struct
libc = ctypes.CDLL(None, use_errno=True)
def outcome(result):
    return ctypes.get_errno() if result < 0 else 0
def connect():
    descriptor = libc.socket(2, 1, 0)
    address = struct.pack("!BBH4B8x", 16, 2, 22, 127, 0, 0, 1)
    return descriptor if descriptor < 0 else libc.connect(descriptor, address, 16)
def fork():
    child = libc.fork()
    return os._exit(0) if child == 0 else child
found = {
    "read": outcome(libc.open(b"/etc/passwd", os.O_RDONLY)),
    "write": outcome(libc.open(b"/dev/null", os.O_WRONLY)),
    "look": outcome(libc.access(b"/etc", 0)),
    "signal": outcome(libc.kill(os.getppid(), 0)),
    "connect": outcome(connect()),
    "fork": outcome(fork()),
    "shared memory": outcome(libc.memfd_create(b"x", 0)),
}
"""


@pytest.fixture(scope="module")
def evaluate(host):
    directory = host.sh(f"mktemp -d /var/tmp/{PREFIX}.XXXXXX")
    host.sh(
        f"chmod 755 {directory}; umask 022; {PYTHON} -c {shlex.quote(UNPACK)} {directory}",
        json.dumps(library()),
    )
    program = (
        f"import sys; sys.path[:0] = [{directory!r}]; from keyless._cli.main import main; exit(main(sys.argv[1:]))"
    )

    def run(source, *options, user="root"):
        words = [PYTHON, "-I", "-c", program, "eval", "--engine", "capsicum", "--timeout", "300", *options]
        result = host.run(shlex.join(["env", "TOKEN=secret", "chroot", "-u", user, "/", *words]), source)
        assert result.stderr == ""
        outcome = json.loads(result.stdout)
        assert result.returncode == (0 if outcome["ok"] else 1)
        return outcome

    yield run
    host.sh(f"rm -rf {directory}")


@pytest.mark.parametrize("user", ["root", "nobody"])
def test_the_last_expression_is_the_result(evaluate, user):
    outcome = evaluate("import os\nprint('é', end='')\n[6 * 7, os.getuid(), dict(os.environ)]", user=user)
    assert outcome == {"ok": True, "result": [42, 65534, {}], "output": "é"}


def test_the_listed_modules_work_and_no_other_loads(evaluate):
    assert evaluate(USES_THE_LIBRARY) == {"ok": True, "result": True}
    assert "capsicum cannot load 'sqlite3'" in evaluate("import sqlite3")["error"]


def test_what_is_open_outside_is_closed(host, evaluate):
    outside = json.loads(host.sh(f"{PYTHON} -", ATTEMPTS + "import json; print(json.dumps(found))"))
    inside = evaluate(ATTEMPTS + "found")["result"]
    assert not any(outside.values()), outside
    assert all(inside.values()), inside
    assert [inside[name] for name in ("read", "write", "look", "signal")] == [ECAPMODE] * 4


def test_a_snippet_cannot_raise_its_limits(evaluate):
    source = "import resource as r\nr.setrlimit(r.RLIMIT_NPROC, (1, 1))\nr.setrlimit(r.RLIMIT_NPROC, (9, 9))"
    assert evaluate(source)["error"] == "ValueError: not allowed to raise maximum limit (line 3)"


def test_input_is_read_whole_up_to_its_limit(evaluate):
    source = f"len('{'x' * 200_000}')"
    assert evaluate(source)["result"] == 200_000
    assert evaluate(source, "--max-input", "64K")["limit"] == "input"


def test_memory_is_limited(evaluate):
    source = "len(bytearray(200 << 20))"
    assert evaluate(source)["ok"]
    assert evaluate(source, "--memory", "128M")["limit"] == "memory"


def test_time_and_output_are_limited(evaluate):
    assert evaluate("while True: pass", "--timeout", "1")["limit"] == "time"
    assert evaluate("while True: print('x')", "--max-output", "1K")["limit"] == "output"
