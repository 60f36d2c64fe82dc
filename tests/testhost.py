"""A throwaway copy of this machine, so that tests can install and remove things as root.

The host is an overlay of the root file system in its own mount, PID and network namespaces. Its changes
live in memory and end with it. slirp4netns lets it reach package indexes, but not this machine's loopback.

    testhost.py run -- COMMAND        in a new host that ends with the command
    testhost.py start NAME            keep one for several commands
    testhost.py exec NAME -- COMMAND
    testhost.py stop NAME
"""

import contextlib
import os
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

CHECKOUT = Path(__file__).resolve().parents[1]
HOSTS = Path("/run/keyless-test-hosts")
# Downloads survive the host, so that a second run does not repeat them.
CACHES = {"/root/.cache": "root", "/root/.npm": "npm"}
DEPLOYMENT = ["/etc/keyless", "/opt/keyless", "/var/lib/keyless", "/var/log/keyless", "/usr/local/bin/keyless"]


def mount(*words):
    subprocess.run(["mount", *map(str, words)], check=True)


def bind(source, root, target):
    inside = Path(f"{root}{target}")
    inside.mkdir(parents=True, exist_ok=True)
    mount("--rbind", source, inside)


def boot(directory):
    """Runs as the first process of the new namespaces."""
    layers = Path(directory, "layers")
    mount("-t", "tmpfs", "-o", "size=12G", "tmpfs", layers)
    root = layers / "root"
    for name in ("upper", "work", "root"):
        (layers / name).mkdir()
    mount("-t", "overlay", "-o", f"lowerdir=/,upperdir={layers}/upper,workdir={layers}/work", "overlay", root)
    for path in DEPLOYMENT:
        subprocess.run(["rm", "-rf", "--one-file-system", f"{root}{path}"], check=True)
    mount("-t", "proc", "proc", root / "proc")
    for path in ("/dev", "/sys"):
        bind(path, root, path)
    for path, mode in (("run", "755"), ("tmp", "1777"), ("dev/shm", "1777")):
        mount("-t", "tmpfs", "-o", f"mode={mode}", "tmpfs", root / path)
    for path in {CHECKOUT, Path(sys.base_prefix)} - {Path("/usr")}:
        bind(path, root, path)
    for target, name in CACHES.items():
        cache = Path("/var/cache/keyless-tests", name)
        cache.mkdir(parents=True, exist_ok=True)
        bind(cache, root, target)
    (root / "etc/resolv.conf").unlink(missing_ok=True)
    (root / "etc/resolv.conf").write_text("nameserver 10.0.2.3\n")
    (root / "run/keyless-test-host").touch()
    (root / "run/lock").mkdir()
    # Not chroot: the kernel refuses user namespaces inside one.
    os.chdir(root)
    subprocess.run(["pivot_root", ".", "."], check=True)
    subprocess.run(["umount", "--lazy", "."], check=True)
    os.chdir("/")
    print("ready", flush=True)
    os.execvp("tini", ["tini", "--", "sleep", "infinity"])


def start(name):
    directory = HOSTS / name
    stop(name)
    (directory / "layers").mkdir(parents=True)
    detached = {"stdin": subprocess.DEVNULL, "start_new_session": True, "stderr": (directory / "log").open("w")}
    namespaces = ["--mount", "--pid", "--net", "--ipc", "--uts", "--fork", "--kill-child"]
    host = subprocess.Popen(
        ["unshare", *namespaces, sys.executable, __file__, "boot", str(directory)], stdout=subprocess.PIPE, **detached
    )
    if host.stdout.readline() != b"ready\n":
        sys.exit(f"The test host did not start:\n{(directory / 'log').read_text()}")
    init = Path(f"/proc/{host.pid}/task/{host.pid}/children").read_text().strip()
    ready, ready_writer = os.pipe()
    options = ["--configure", "--mtu=65520", "--disable-host-loopback", f"--ready-fd={ready_writer}"]
    network = subprocess.Popen(
        ["slirp4netns", *options, init, "tap0"], stdout=subprocess.DEVNULL, pass_fds=[ready_writer], **detached
    )
    os.close(ready_writer)
    (directory / "pids").write_text(f"{init} {network.pid}")
    if not os.read(ready, 1):
        sys.exit(f"The test host got no network:\n{(directory / 'log').read_text()}")


def live_pids(name):
    """The host's init and its slirp4netns, unless they have ended and their numbers were reused."""
    with contextlib.suppress(FileNotFoundError):
        for pid in (HOSTS / name / "pids").read_text().split():
            with contextlib.suppress(FileNotFoundError):
                if os.readlink(f"/proc/{pid}/fd/2") == str(HOSTS / name / "log"):
                    yield int(pid)


def stop(name):
    for pid in list(live_pids(name)):
        os.kill(pid, signal.SIGKILL)
    while list(live_pids(name)):
        time.sleep(0.1)
    shutil.rmtree(HOSTS / name, ignore_errors=True)


def execute(name, command):
    init = next(live_pids(name), None) or sys.exit(f"No test host named {name} is running.")
    enter = ["nsenter", f"--target={init}", "--mount", "--pid", "--net", "--ipc", "--uts"]
    # Containers often set this. Python then reads each module that Ansible pipes to it one byte at a time.
    plain = ["env", "--unset=PYTHONUNBUFFERED", f"--chdir={CHECKOUT}"]
    return subprocess.run([*enter, *plain, *command], check=False).returncode


def run(command):
    name = f"run-{os.getpid()}"
    signal.signal(signal.SIGTERM, lambda *args: sys.exit(143))
    try:
        start(name)
        return execute(name, command)
    finally:
        stop(name)


def main(verb="", *words):
    if os.geteuid() != 0:
        return "A test host needs root."
    if verb == "run" and words[:1] == ("--",):
        return run(words[1:])
    if verb == "exec" and words[1:2] == ("--",):
        return execute(words[0], words[2:])
    if verb in ("start", "stop", "boot") and len(words) == 1:
        return {"start": start, "stop": stop, "boot": boot}[verb](*words)
    return __doc__


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
