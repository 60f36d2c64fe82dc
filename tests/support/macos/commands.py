"""Stand-ins for a Mac's commands. Each fails on a call that it does not know."""

import json
import os
import resource
import signal
import sys
from pathlib import Path

STAND_INS = Path("/opt/stand-ins")
DEBIAN = STAND_INS / "debian"
STATE = Path("/var/run/stand-ins")
# Linux's /proc, where the product does not look.
PROCESSES = STAND_INS / "processes"
SYSTEM = (
    *("launchctl", "dscl", "dscacheutil", "sandbox-exec", "sw_vers", "xcode-select", "ifconfig"),
    *("ps", "pkill", "lsof", "chflags"),
)


def program(path, name, module="commands"):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.unlink(missing_ok=True)
    path.write_text(
        f"#!{DEBIAN}/python -IS\nimport sys\nsys.path.append('{STAND_INS}')\n"
        f"from macos import {module}\nsys.exit({module}.{name.replace('-', '_')}(*sys.argv[1:]))\n"
    )
    path.chmod(0o755)


def run(*words, **options):
    import subprocess

    return subprocess.run(list(map(str, words)), check=True, **options)


def fail(status, message):
    print(message, file=sys.stderr)
    return status


def sw_vers(option):
    print({"-productVersion": "15.5"}[option])


def xcode_select(option):
    print({"--print-path": "/Library/Developer/CommandLineTools"}[option])


def dscacheutil(option):
    assert option == "-flushcache"


def ifconfig():
    print("lo0: flags=8049<UP,LOOPBACK,RUNNING,MULTICAST> mtu 16384\n\tinet 127.0.0.1 netmask 0xff000000")


def processes(pattern="[0-9]*"):
    """By the names of ps's columns."""
    for path in PROCESSES.glob(f"{pattern}/status"):
        try:
            fields = {name: words for name, *words in map(str.split, path.read_text().splitlines())}
        except (FileNotFoundError, ProcessLookupError):
            continue
        names = {"pid": "Pid:", "ppid": "PPid:", "uid": "Uid:", "rgid": "Gid:", "rss": "VmRSS:", "state": "State:"}
        yield {column: (fields.get(name) or ["0"])[0] for column, name in {**names, "ucomm": "Name:"}.items()}


def is_alive(pid):
    return any(process["state"] != "Z" for process in processes(pid))


def ps(*words):
    import getopt

    options, rest = getopt.getopt(words, "Ao:p:")
    chosen, columns = dict(options), [value.removesuffix("=") for option, value in options if option == "-o"]
    assert not rest
    rows = list(processes() if "-A" in chosen else processes(chosen["-p"]))
    for row in rows:
        print(*(row[column].rjust(5) if row[column].isdigit() else row[column] for column in columns))
    return int(not rows)


def pkill(number, by_user, user, exactly, name):
    import pwd

    assert (by_user, exactly) == ("-u", "-x")
    found = [one for one in processes() if (int(one["uid"]), one["ucomm"]) == (pwd.getpwnam(user).pw_uid, name)]
    for process in found:
        os.kill(int(process["pid"]), signal.Signals[f"SIG{number[1:]}"])
    return int(not found)


def lsof(*words):
    """The real one, which a Mac has too. Its Linux build needs /proc."""
    script = f'mount --bind {PROCESSES} /proc && exec {DEBIAN}/lsof "$@"'
    os.execvp("unshare", ["unshare", "--mount", "sh", "-c", script, "sh", *words])


def chflags(*words):
    """No file has flags here."""
    assert words[:-1] == ("-R", "-P", "nouchg,nouappnd")
    return 0 if os.path.lexists(words[-1]) else fail(1, f"chflags: {words[-1]}: No such file or directory")


def launchctl(verb, *words):
    if verb == "bootstrap":
        return bootstrap(*words)
    disabled = STATE / "disabled"
    if verb == "print-disabled":
        print("disabled services = {", *(f'\t"{job.name}" => disabled' for job in disabled.glob("*")), "}", sep="\n")
        return 0
    domain, label = words[-1].split("/")
    assert domain == "system"
    if verb in ("enable", "disable"):
        disabled.mkdir(exist_ok=True)
        return (disabled / label).touch() if verb == "disable" else (disabled / label).unlink(missing_ok=True)
    job, leaving = STATE / f"{label}.pid", STATE / f"{label}.leaving"
    pid = int(job.read_text()) if job.exists() else None
    if leaving.exists() and not is_alive(pid):
        job.unlink()
        leaving.unlink()
    if not job.exists():
        return fail(113, f'Could not find service "{label}" in domain for system')
    if verb == "print":
        state = f"\tstate = running\n\tpid = {pid}" if is_alive(pid) else "\tstate = not running"
        print(f"system/{label} = {{\n{state}\n}}")
        return 0
    number = {"bootout": "SIGTERM", "kill": words[0]}[verb]
    if is_alive(pid):
        os.kill(pid, signal.Signals[number])
    if verb == "bootout":
        # As on a Mac, it returns before the job has gone.
        leaving.touch()
    return 0


def bootstrap(domain, path):
    import plistlib
    import pwd
    import subprocess

    job, status = plistlib.loads(Path(path).read_bytes()), os.stat(path)
    record = STATE / f"{job['Label']}.pid"
    is_safe = status.st_uid == 0 and not status.st_mode & 0o022
    if domain != "system" or not is_safe or record.exists() or (STATE / "disabled" / job["Label"]).exists():
        return fail(5, "Bootstrap failed: 5: Input/output error")
    user = pwd.getpwnam(job["UserName"])
    open_files = job.get("SoftResourceLimits", {}).get("NumberOfFiles", 256)
    # The job's own account opens the log.
    words = [
        "/bin/sh",
        "-c",
        f'ulimit -Sn {open_files} && exec "$@" >>"$0" 2>&1',
        job["StandardOutPath"],
        *job["ProgramArguments"],
    ]
    account = {"user": user.pw_uid, "group": user.pw_gid, "extra_groups": []}
    quiet = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.DEVNULL)
    process = subprocess.Popen(
        words, env={"PATH": "/usr/bin:/bin"}, cwd="/", start_new_session=True, **account, **quiet
    )
    record.write_text(str(process.pid))
    return 0


def dscl(node, verb, record, key=None, value=None):
    assert node == "."
    kind, name = record.split("/")[1:]
    path = STATE / f"{kind}-{name}.json"
    attributes = json.loads(path.read_text()) if path.exists() else {}
    if verb != "-create" and not attributes:
        return fail(56, "<dscl_cmd> DS Error: -14136 (eDSRecordNotFound)")
    if verb == "-read":
        print(f"{key}: {attributes[key]}")
    elif verb == "-delete":
        path.unlink()
        if kind == "Groups":
            run(DEBIAN / "groupdel", "--force", name)
        else:
            run(DEBIAN / "userdel", "--force", name)
    else:
        attributes[key] = value
        path.write_text(json.dumps(attributes))
        if (kind, key) == ("Groups", "PrimaryGroupID"):
            run(DEBIAN / "groupadd", "--force", "--gid", value, name)
        elif key == "UniqueID":
            options = {"-g": "PrimaryGroupID", "-c": "RealName", "-d": "NFSHomeDirectory", "-s": "UserShell"}
            words = [word for option, field in options.items() for word in (option, attributes[field])]
            run(DEBIAN / "useradd", "-M", "-l", "-u", value, *words, name)
    return 0


def sandbox_exec(*words):
    """Compiles the profile with the model, and notes it for darwin.py. The command runs unconfined."""
    from sbpl import CompileError, Profile

    words, parameters, text = list(words), {}, None
    while words[0].startswith("-"):
        option, value = words.pop(0), words.pop(0)
        if option == "-D":
            parameters.update([value.split("=", 1)])
        else:
            text = {"-f": lambda path: Path(path).read_text(), "-p": str}[option](value)
    try:
        Profile(text, parameters)
    except CompileError as error:
        return fail(65, f"sandbox-exec: {error}")
    # An engine of `keyless eval` may write no file.
    if resource.getrlimit(resource.RLIMIT_FSIZE)[0]:
        (STATE / f"profile-{os.getgid()}.json").write_text(json.dumps([text, parameters]))
    return os.execv(words[0], words)


def brew(verb, option, *names):
    assert (verb, option) == ("install", "--formula")
    if os.getuid() == 0:
        return fail(1, "Error: Running Homebrew as root is extremely dangerous and no longer supported.")
    prefix = Path(sys.argv[0]).parents[1]
    for name in names:
        keg = prefix / "opt" / name
        if name.startswith("postgresql@"):
            # Debian's release stands in, and its data directory names its own version.
            real = max(Path("/usr/lib/postgresql").iterdir(), key=lambda path: int(path.name))
            for link in dict.fromkeys([keg, keg.with_name(f"postgresql@{real.name}")]):
                link.symlink_to(real)
        elif name == "ollama":
            program(keg / "bin/ollama", "ollama")
        elif (DEBIAN / name).exists():
            keg.mkdir()
            (prefix / ("bin" if name in ("socat", "tmux") else "sbin") / name).symlink_to(DEBIAN / name)
        else:
            return fail(1, f'Error: No available formula with the name "{name}".')
    return 0


def ollama(verb):
    from . import ollama_server

    assert verb == "serve"
    ollama_server.main()
