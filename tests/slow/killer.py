"""A stand-in for a host's Python, which kills each module before each of its changes in turn, and then starts it again.

    killer.py PYTHON CHECK LOG

A change is a file operation, a signal, a command or a POST. It is known by the lines that lead to it, and a loop is
stopped in its first two rounds. An installation starts over each time, so it is stopped only before its commands.
After each kill, the program CHECK examines the host, and LOG gets a line of JSON.
"""

import json
import signal
import subprocess
import sys
import tempfile

HOOK = r"""
import collections, os, re, sys

READS = re.compile(
    r"(\S*/)?(dpkg-query|jls|ps|sysctl|mount -p|rctl$|freebsd-version|z\w+ (list|get|holds)|route -n|ifconfig -[al]"
    r"|pfctl .*-(v*s|n)|supervisorctl .* (pid|status)|sh -c (\. |\{ \. )|.* --version)"
)
FILES = ("os.rename", "os.remove", "os.mkdir", "os.rmdir", "os.symlink", "os.chown", "os.chmod", "shutil.rmtree")
record = open(RECORD, "a+", buffering=1)
record.seek(0)
killed_at, counts, process = set(record.read().splitlines()), collections.Counter(), os.getpid()

def changes(event, arguments):
    if event == "subprocess.Popen":
        return not READS.match(" ".join(map(str, arguments[1])))
    if event == "http.client.send":
        return bytes(arguments[1][:4]) == b"POST"
    return (event in FILES and not isinstance(arguments[0], int)) or (event == "os.kill" and arguments[1] != 0)

def hook(event, arguments):
    if os.getpid() == process and arguments != (process, 9) and changes(event, arguments):
        frame, lines = sys._getframe(1), []
        while frame:
            if event != "shutil.rmtree" and frame.f_code.co_name == "rmtree":
                return
            if "/keyless/sandbox/plugins/" in frame.f_code.co_filename:
                lines.append(f"{frame.f_code.co_filename.rpartition('/plugins/')[2]}:{frame.f_lineno}")
            frame = frame.f_back
        step = " ".join([event, *lines])
        if event != "subprocess.Popen" and re.search(r"/runtimes.py|_proxy/release.py", step):
            return
        counts[step] += 1
        if lines and counts[step] <= 2 and f"{step} {counts[step]}" not in killed_at:
            record.write(f"{step} {counts[step]}\n")
            os.kill(process, 9)

sys.addaudithook(hook)
"""


def main(python, check, log):
    payload = sys.stdin.read()
    with tempfile.NamedTemporaryFile("r") as record:
        script = f"exec({HOOK!r}, {{'RECORD': {record.name!r}}})\nexec({payload!r}, {{'__name__': '__main__'}})\n"
        while (
            done := subprocess.run([python], input=script, capture_output=True, text=True)
        ).returncode == -signal.SIGKILL:
            step = record.read().strip()
            assert step, "Something else killed the module."
            examined = subprocess.run([check, step], input="", capture_output=True, text=True)
            problem = examined.stdout + examined.stderr if examined.returncode else ""
            with open(log, "a") as file:
                print(json.dumps({"step": step, "failed": examined.returncode != 0, "problem": problem}), file=file)
    sys.stdout.write(done.stdout)
    sys.stderr.write(done.stderr)
    return done.returncode


def install(directory, python, check):
    """Returns the interpreter to give to Ansible, and a function that returns the kills so far."""
    interpreter, checker, log = (directory / name for name in ("python", "check", "kills.jsonl"))
    interpreter.write_text(f"#!/bin/sh\nexec /usr/bin/python3 {__file__} {python} {checker} {log}\n")
    checker.write_text(f"#!/usr/bin/python3 -B\n{check}")
    for program in (interpreter, checker):
        program.chmod(0o755)
    log.touch()
    return str(interpreter), lambda: [json.loads(line) for line in log.read_text().splitlines()]


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:4]))
