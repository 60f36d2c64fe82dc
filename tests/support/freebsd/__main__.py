import os
import shutil
import subprocess
import sys
from pathlib import Path

from .commands import PROGRAMS

LIBRARY = Path("/usr/local/lib/simulated")
PYTHON = "/usr/local/bin/freebsd-python"
STAND_IN = f"""#!/usr/bin/python3 -IS
BASTILLE_VERSION="1.4.4"
import sys
sys.path.insert(0, "{LIBRARY}")
from freebsd.commands import main
sys.exit(main())
"""
# Python as it presents itself on FreeBSD. A mount is read-only where the kernel's table says so.
INTERPRETER = f"""#!/usr/bin/python3
import ctypes, os, platform, sys, types
platform.system, platform.release = lambda: "FreeBSD", lambda: "15.1-RELEASE-p1"
sys.executable = "{PYTHON}"
sys.path.append("{LIBRARY}")
from freebsd import state
real = os.statvfs
def statvfs(path):
    modes = [row[3] for row in state.read()["mounts"] if row[1] == path]
    return types.SimpleNamespace(f_flag=os.ST_RDONLY if "ro" in modes[-1].split(",") else 0) if modes else real(path)
os.statvfs = statvfs
# No process is in a jail here, so the kernel's tables are empty.
ctypes.CDLL.procctl = ctypes.CDLL.sysctlnametomib = lambda *_arguments: 0
ctypes.CDLL.sysctl = lambda _libc, _path, _depth, _table, size, *_new: setattr(size._obj, "value", 0) or 0
# A command for a jail is not run.
ctypes.CDLL.jail_attach = lambda *_arguments: os._exit(0)
sys.argv = [word for word in sys.argv[1:] if word not in ("-IS", "-ISB")] or ["-"]
exec(compile(sys.stdin.read() if sys.argv == ["-"] else open(sys.argv[0]).read(), sys.argv[0], "exec"))
"""
RC_SUBR = """
load_rc_config() { :; }
run_rc_command() {
    case $1 in
    *start) if [ -n "$start_cmd" ]; then $start_cmd; else $command $command_args; fi ;;
    *stop) kill "$(cat "$pidfile")"; while [ -e "$pidfile" ]; do sleep 0.1; done ;;
    esac
}
"""
FILES = {
    PYTHON: INTERPRETER,
    "/etc/rc.subr": RC_SUBR,
    "/etc/defaults/rc.conf": "pf_enable=NO\npf_rules=/etc/pf.conf\nsource_rc_confs() { . /etc/rc.conf; }\n",
    "/etc/rc.conf": 'zfs_enable="YES"\npf_enable="YES"\n',
    "/etc/pf.conf": 'ext_if="vtnet0"\nnat on $ext_if from <jails> to any -> ($ext_if:0)\n'
    "block in all\npass out quick all\n",
    "/usr/local/etc/bastille/bastille.conf.sample": 'bastille_zfs_enable="NO"\nbastille_zfs_prefix="bastille"\n'
    + "".join(
        f'bastille_{name}dir="/usr/local/bastille/{name}"\n' for name in ("jails", "releases", "templates", "logs")
    ),
    "/srv/site/index.html": "hello\n",
    "/srv/site/.env": "TOKEN=dotenv-secret\n",
    "/srv/live/.git/config": "",
    "/srv/live/.git/hooks/README": "",
    **{f"/usr/local/sbin/{name}": STAND_IN for name in PROGRAMS},
    "/usr/sbin/daemon": STAND_IN,
}


def install():
    if not shutil.which("squid", path="/usr/sbin"):
        subprocess.run(["apt-get", "-qq", "update"], check=False)
        apt = ["apt-get", "-qq", "install", "--no-install-recommends", "squid"]
        subprocess.run(["env", "DEBIAN_FRONTEND=noninteractive", *apt], check=True, stdout=subprocess.DEVNULL)
    # The test host shares this machine's /dev, which must not get a /dev/pf.
    subprocess.run(["mount", "-t", "tmpfs", "-o", "mode=755", "tmpfs", "/mnt"], check=True)
    for name in ("null", "zero", "random", "urandom", "tty", "fd", "stdin", "stdout", "stderr"):
        subprocess.run(["cp", "-a", f"/dev/{name}", "/mnt"], check=True)
    Path("/mnt/shm").mkdir()
    # A PostgreSQL that runs already keeps its memory there.
    subprocess.run(["mount", "--bind", "/dev/shm", "/mnt/shm"], check=True)
    subprocess.run(["mount", "--move", "/mnt", "/dev"], check=True)
    shutil.copytree(Path(__file__).parent, LIBRARY / "freebsd")
    subprocess.run(["/usr/bin/python3", "-m", "compileall", "-q", LIBRARY], check=True)
    for path, text in FILES.items():
        Path(path).parent.mkdir(parents=True, exist_ok=True)
        Path(path).write_text(text)
        Path(path).chmod(0o755 if text.startswith("#!") else 0o644)
    # FreeBSD's sh has pipefail.
    os.symlink("/bin/bash", "/usr/local/sbin/sh")
    os.chown("/srv/live", 4321, 4321)


if __name__ == "__main__":
    if not Path("/run/keyless-test-host").exists():
        sys.exit("This changes the machine, so it runs only in a test host. Use `make test`.")
    if not LIBRARY.exists():
        install()
