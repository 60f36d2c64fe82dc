"""How the gate's Squid is started on a Mac."""

import subprocess
import sys

from ansible_collections.keyless.sandbox.plugins.module_utils._base import system
from ansible_collections.keyless.sandbox.plugins.module_utils._gate import services, squid

RELOADING = """
import os, signal, sys
signal.signal(signal.SIGHUP, lambda *_: os.write(1, b"reload\\n"))
os.write(1, b"%d\\n" % os.getpid())
sys.stdin.read()
"""


def test_squids_shared_memory_has_a_name_that_macos_takes(monkeypatch):
    monkeypatch.setattr(system, "NAME", "macos")
    words = squid.command()
    assert len(f"/{words[words.index('-n') + 1]}HASH-cf__metadata.shm") <= 31


def test_squid_reloads_once_when_name_servers_appear(tmp_path, monkeypatch):
    monkeypatch.setattr(system, "NAME", "macos")
    monkeypatch.setattr(squid, "command", lambda: [sys.executable, "-IS", "-c", RELOADING])
    resolver = tmp_path / "resolv.conf"
    words = [
        word.replace("/etc/resolv.conf", str(resolver)).replace("sleep 5", "sleep 0.05")
        for word in services.gate().command
    ]
    with subprocess.Popen(words, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as process:
        assert int(process.stdout.readline()) == process.pid
        resolver.write_text("nameserver 192.0.2.1\n")
        assert process.stdout.readline() == "reload\n"
        process.stdin.close()
        assert process.wait(60) == 0
        # The watcher holds the pipe too, so this shows that it ends with Squid.
        assert process.stdout.read() == ""
