"""Run the tests that need a current Linux with systemd: `make test-linux`. Arguments go to pytest.

    KEYLESS_LINUX_HOST=user@host:port   a disposable host, which the tests change and reboot
    KEYLESS_LINUX_SSH_KEY=FILE          its private key

Without a host, they make a Debian 13 guest and boot it under QEMU, with KVM where that works.
The proxy, and QEMU, run in a throwaway test host.
"""

import contextlib
import os
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from tests import testhost
from tests.freebsd.remote import Remote
from tests.freebsd.run import SHARED, SHARED_INSIDE, SSH_PORT, accelerators, background
from tests.linux import image

CONSOLE = Path("/tmp/linux-console.log")
# An emulated guest on a busy machine outlasts systemd's own timeouts.
PATIENCE = "systemd.default_timeout_start_sec=900 systemd.default_device_timeout_sec=900 systemd.service_watchdogs=0"


def qemu(files):
    network = f"user,id=net,ipv6=off,hostfwd=tcp:127.0.0.1:{SSH_PORT}-10.0.2.15:22"
    return background(
        *("qemu-system-x86_64", "-nodefaults", "-machine", f"q35,accel={accelerators()}", "-m", "2560"),
        # Bun and Deno need more than QEMU's default processor has.
        *("-cpu", "Nehalem", "-display", "none", "-serial", f"file:{CONSOLE}", "-device", "virtio-rng-pci"),
        *("-kernel", files / "kernel", "-initrd", files / "initrd"),
        *("-append", f"root=/dev/vda rw console=ttyS0 quiet mitigations=off {PATIENCE}"),
        *("-drive", f"file={files / 'disk'},if=virtio,format=raw,snapshot=on"),
        *("-netdev", network, "-device", "virtio-net-pci,netdev=net,romfile="),
    )


def inside(shared, user, *arguments):
    shared = Path(shared)
    address, key = f"{user}@127.0.0.1:{SSH_PORT}", str(shared / "key") if (shared / "key").exists() else ""
    relay = ["socat", f"TCP-LISTEN:{SSH_PORT},bind=127.0.0.1,fork,reuseaddr", f"UNIX-CONNECT:{shared}/ssh"]
    with qemu(shared) if (shared / "disk").exists() else background(*relay) as process:
        host, deadline = Remote(address, key), time.monotonic() + 900
        while (login := host.run("true")).returncode != 0:
            if process.poll() is not None or time.monotonic() > deadline or "denied" in login.stderr:
                console = CONSOLE.read_text(errors="replace")[-3000:] if CONSOLE.exists() else ""
                return f"There is no root shell on the Linux host: {login.stderr}{console}"
            time.sleep(3)
        suites = [] if any(".py" in word for word in arguments) else ["tests/linux"]
        command = [sys.executable, "-m", "pytest", "-v", "--durations=8", *suites, *arguments]
        settings = {"KEYLESS_LINUX_HOST": address, "KEYLESS_LINUX_SSH_KEY": key}
        return subprocess.run(command, env={**os.environ, **settings}, check=False).returncode


def main(arguments):
    address, key = os.environ.get("KEYLESS_LINUX_HOST"), os.environ.get("KEYLESS_LINUX_SSH_KEY")
    if os.geteuid() != 0:
        return "A test host needs root."
    if key and not (address and Path(key).is_file()):
        return f"KEYLESS_LINUX_SSH_KEY must name a file, and goes with KEYLESS_LINUX_HOST.\n\n{__doc__}"
    SHARED.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=SHARED) as shared, contextlib.ExitStack() as stack:
        user = "root"
        if address:
            try:
                host = Remote(address)
            except ValueError:
                return f"KEYLESS_LINUX_HOST must be user@host:port, not {address!r}."
            if key:
                shutil.copy(key, f"{shared}/key")
            # A test host has a loopback of its own, so SSH leaves it by a socket file.
            user, name = host.user, f"[{host.host}]" if ":" in host.host else host.host
            stack.enter_context(background("socat", f"UNIX-LISTEN:{shared}/ssh,fork", f"TCP:{name}:{host.port}"))
        else:
            for file in image.cached().iterdir():
                os.link(file, Path(shared, file.name))
        there = str(SHARED_INSIDE / Path(shared).name)
        return testhost.run([sys.executable, "-m", "tests.linux.run", "--inside", there, user, *arguments])


if __name__ == "__main__":
    sys.exit(inside(*sys.argv[2:]) if sys.argv[1:2] == ["--inside"] else main(sys.argv[1:]))
