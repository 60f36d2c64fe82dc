"""Turn the present test host into a simulated Mac, then run a command there.

testhost.py run -- python -m tests.support.macos COMMAND
"""

import os
import shutil
import subprocess
import sys
from pathlib import Path

from plugins.module_utils._systems import runtimes as real_runtimes
from tests.support import day

from . import commands, runtimes
from .commands import DEBIAN, PROCESSES, STAND_INS, STATE, program

CHECKOUT = Path(__file__).parents[3]
TOOLS = Path("/Library/Developer/CommandLineTools/usr/bin")
# The release that Apple ships.
PYTHON, FRAMEWORK = "python ==3.9.6", TOOLS.parents[1] / "Library/Frameworks/Python3.framework"
PACKAGES = {
    "/usr/sbin/squid": "squid-openssl",
    "/usr/lib/postgresql": "postgresql",
    "/usr/bin/python3": "python3",
    "/usr/bin/socat": "socat",
    "/usr/bin/tmux": "tmux",
    "/usr/bin/ssh": "openssh-client",
    "/usr/bin/git": "git",
    "/usr/bin/curl": "curl",
    "/usr/bin/lsof": "lsof",
}
NOT_ON_A_MAC = "useradd userdel groupadd groupdel apt-get dpkg-query systemctl supervisord ss ip bwrap setpriv node"
FROM_HOMEBREW = "squid socat tmux"


def run(*words, **options):
    subprocess.run(list(map(str, words)), check=True, **options)


def install_real_programs():
    missing = [package for path, package in PACKAGES.items() if not os.path.exists(path)]
    if missing:
        run("apt-get", "update", "-qq")
        run("env", "DEBIAN_FRONTEND=noninteractive", "apt-get", "install", "-qqy", "--no-install-recommends", *missing)


def lay_out_root():
    """A read-only root with no /run or /sys, in which /etc, /tmp and /var are links into /private."""
    here, root = os.getcwd(), Path("/run/mac")
    root.mkdir()
    run("mount", "-t", "tmpfs", "-o", "mode=755", "tmpfs", root)
    for name in ("Applications", "Library/LaunchDaemons", "Users/Shared", "Volumes"):
        Path("/", name).mkdir(parents=True)
    Path("/Users/Shared").chmod(0o1777)
    Path("/var/run").unlink()
    Path("/var/run").mkdir()
    (root / "private").mkdir()
    # Debian's /etc has relative links into /usr.
    (root / "private/usr").symlink_to("/usr")
    for path in Path("/").iterdir():
        place = root / path.name
        if path.name in ("etc", "tmp", "var"):
            place.symlink_to(f"private/{path.name}")
            place = root / "private" / path.name
        if path.is_symlink():
            place.symlink_to(os.readlink(path))
        elif path.is_dir() and path.name not in ("run", "sys"):
            place.mkdir()
            run("mount", "--rbind", path, place)
    os.chdir(root)
    run("pivot_root", ".", ".")
    run("umount", "--lazy", ".")
    os.chdir(here)
    run("mount", "-o", "remount,ro,bind", "/")


def hide_proc():
    """Linux builds cannot start without /proc/self. darwin.py and darwin.cjs keep that from Python and Node."""
    PROCESSES.mkdir()
    run("mount", "--bind", "/proc", PROCESSES)
    run("mount", "-t", "tmpfs", "-o", "mode=555", "tmpfs", "/proc")
    Path("/proc/self").symlink_to(PROCESSES / "self")


def install_stand_ins():
    # A copy, because the services' accounts may not be able to reach the checkout.
    for package in ("macos", "sbpl"):
        shutil.copytree(Path(__file__).parents[1] / package, STAND_INS / package)
    run("chmod", "-R", "a+rX", STAND_INS)
    STATE.mkdir()
    STATE.chmod(0o1777)
    DEBIAN.mkdir()
    (DEBIAN / "python").symlink_to(os.path.realpath("/usr/bin/python3"))
    run(DEBIAN / "python", "-m", "compileall", "-q", STAND_INS)
    for name in f"{NOT_ON_A_MAC} {FROM_HOMEBREW} lsof".split():
        while found := shutil.which(name, path="/usr/sbin:/usr/bin:/usr/local/bin:/usr/local/sbin"):
            if not (DEBIAN / name).exists() and not os.path.realpath(found).startswith(str(DEBIAN)):
                shutil.copy(found, DEBIAN / name)
            os.unlink(found)
    for name in commands.SYSTEM:
        program(Path("/usr/bin", name), name)
    TOOLS.mkdir(parents=True)
    (TOOLS / "git").symlink_to("/usr/bin/git")
    Path("/etc/ssl/cert.pem").unlink(missing_ok=True)
    shutil.copy("/etc/ssl/certs/ca-certificates.crt", "/etc/ssl/cert.pem")


def install_python():
    runtimes.with_rattler(
        real_runtimes.INSTALLER_REQUIREMENTS, real_runtimes._INSTALL_WITH_RATTLER, runtimes.CACHE, FRAMEWORK, PYTHON
    )
    runtimes.make_system_python(FRAMEWORK)
    # The tests' own environment may lead to /usr/bin/python3, and keeps the one that it was made with.
    own = Path(sys.executable).parent.resolve()
    copy = shutil.copytree(own, STAND_INS / "controller", symlinks=True)
    for link in [path for path in copy.glob("python*") if path.is_symlink()]:
        link.unlink()
        link.symlink_to(os.path.realpath(sys.executable))
    run("mount", "--bind", copy, own)
    for path in (TOOLS / "python3", Path("/usr/bin/python3")):
        path.unlink(missing_ok=True)
        path.symlink_to(FRAMEWORK / "bin/python3.9")


def add_operator():
    """A user with Homebrew, three projects, and secrets in a home that others cannot enter."""
    run(DEBIAN / "useradd", "--uid=501", "--gid=staff", "--no-log-init", "-d", "/Users/me", "me", capture_output=True)
    prefix = Path(os.environ.get("KEYLESS_TEST_HOMEBREW", "/opt/homebrew"))
    program(prefix / "bin/brew", "brew")
    for name in ("opt", "sbin"):
        (prefix / name).mkdir(exist_ok=True)
    run("chown", "me", *(prefix / name for name in ("bin/brew", "bin", "opt", "sbin")))
    files = {
        ".ssh/id_ed25519": "the operator's key",
        ".claude/settings.json": '{"model": "opus"}\n',
        "site/index.html": "hello",
        "site/.env": "TOKEN=1",
        'live "1" (é)/main.py': "",
        "../Shared/docs/guide.txt": "read me",
    }
    for name, text in files.items():
        path = Path(os.path.normpath(f"/Users/me/{name}"))
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
    run("git", "init", "--quiet", '/Users/me/live "1" (é)')
    run("sh", "-ec", day.REPOSITORY.format(path="/Users/me/day"))
    run("chown", "-R", "me:staff", "/Users/me")
    Path("/Users/me").chmod(0o750)


def main(*command):
    if not command:
        return __doc__
    if not (STATE / "ready").exists():
        if not Path("/run/keyless-test-host").exists():
            return "This rebuilds the root file system, so it runs only in a test host."
        os.umask(0o022)
        install_real_programs()
        lay_out_root()
        install_stand_ins()
        install_python()
        add_operator()
        hide_proc()
        (STATE / "ready").touch()
    return os.execvp(command[0], command)


sys.exit(main(*sys.argv[1:]))
