"""The keyless command: streams, signals, terminals and statuses."""

import os
import signal
import subprocess
import termios
from pathlib import Path

import pytest

from tests.support.deployment import attempt, eventually, keyless, running, usual_sandboxes
from tests.support.terminal import Terminal
from tests.support.world import ACCOUNT, as_operator

pytestmark = pytest.mark.without_proxy


def test_streams_and_status_are_relayed():
    result = keyless("run", "deno", "--", "sh", "-c", "cat; echo problem > /dev/stderr; exit 42", stdin=b"input")
    assert (result.returncode, result.stdout, result.stderr) == (42, "input", "problem\n")


def test_large_binary_data_passes_whole():
    data = os.urandom(5_000_000)
    assert subprocess.run(["keyless", "run", "deno", "--", "cat"], input=data, capture_output=True).stdout == data


def test_arguments_stay_text():
    words = ["--version", "--", "", "a b", "$(id)", "'\"\\", "!*", "new\nline", "é"]
    assert keyless("run", "deno", "--", "printf", r"%s\0", *words).stdout.split("\0")[:-1] == words


def test_output_that_cannot_be_written_is_a_failure():
    result = subprocess.run("keyless run deno -- echo work </dev/null >/dev/full", shell=True, capture_output=True)
    assert (result.returncode, b"No space left" in result.stderr) == (125, True)


def test_a_closed_reader_ends_the_command():
    assert subprocess.check_output("keyless run deno -- yes </dev/null | head -1", shell=True, timeout=60) == b"y\n"


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP])
def test_a_signal_reaches_the_command(number):
    script = f"trap 'echo caught; exit 7' {int(number)}; echo ready; sleep 60 & wait"
    # The tests themselves may run under nohup.
    with running("deno", "sh", "-c", script, preexec_fn=lambda: signal.signal(number, signal.SIG_DFL)) as session:
        assert session.stdout.readline() == "ready\n"
        session.send_signal(number)
        assert (session.stdout.read(), session.wait()) == ("caught\n", 7)


def test_death_by_signal_is_not_reported_as_success():
    assert attempt("deno", "kill -TERM $$").returncode == 143


@pytest.mark.parametrize("ending", ["exit", "kill"])
def test_no_process_outlives_the_session(ending):
    def survivors():
        return subprocess.run(["pgrep", "-u", "sandbox-gemini"], capture_output=True).stdout

    with running("gemini", "sh", "-c", "setsid sleep 600 & echo ready; read line") as session:
        assert session.stdout.readline() == "ready\n"
        assert survivors()
        session.stdin.close() if ending == "exit" else session.kill()
        session.wait()
        eventually(lambda: not survivors())


def test_the_shell_has_a_terminal_of_its_own_with_job_control():
    terminal = Terminal("keyless", "shell", "deno")
    terminal.expect("[deno workspace]$ ")
    terminal.type("stty size; stat -Lc 'device=%t:%T.' /proc/self/fd/0\r")
    terminal.expect("24 80")
    terminal.expect("\ndevice=")
    device = os.fstat(terminal.slave).st_rdev
    terminal.type("echo $((6 * 7))x\r")
    assert not terminal.screen.startswith(f"{os.major(device):x}:{os.minor(device):x}.".encode())
    terminal.expect("42x")
    terminal.type("sh -c 'trap \"stty size\" WINCH; echo $((2 + 2))x; sleep 600 & while :; do wait; done'\r")
    terminal.expect("4x")
    terminal.resize(50, 132)
    terminal.expect("50 132")
    terminal.type("\x1a")
    terminal.expect("Stopped")
    terminal.type("kill -9 %1; sh -c 'echo $((3 + 3))x; exec sleep 600'\r")
    terminal.expect("6x")
    terminal.type("\x03")
    terminal.expect("$ ")
    terminal.type("exit\r")
    assert terminal.process.wait(60) == 130
    assert termios.tcgetattr(terminal.slave) == terminal.modes


def test_typed_input_reaches_a_command_whose_output_is_piped():
    terminal = Terminal("sh", "-c", "keyless run deno -- sh -c 'echo ready; cat' | tr a-z A-Z; echo finished")
    terminal.type("typed\r\x04")
    terminal.expect("READY\r\nTYPED\r\nfinished")
    assert terminal.process.wait(60) == 0


def test_mistakes_get_a_message_and_their_own_status():
    unknown = keyless("run", "../gate", "--", "true")
    assert (unknown.returncode, f"There are: {', '.join(usual_sandboxes())}" in unknown.stderr) == (125, True)
    assert keyless("run", "deno", "--", "no-such-program").returncode == 127
    assert keyless("run", "deno").returncode == 2


def test_an_ordinary_user_gets_in_through_sudo():
    with pytest.raises(subprocess.CalledProcessError):
        as_operator("/usr/local/bin/keyless", "run", "deno", "--", "true")
    rule = Path("/etc/sudoers.d/keyless-test")
    rule.write_text(f"{ACCOUNT} ALL=(root) NOPASSWD: /usr/local/bin/keyless\n")
    try:
        assert as_operator("/usr/local/bin/keyless", "run", "deno", "--", "whoami") == "agent\n"
    finally:
        rule.unlink()
