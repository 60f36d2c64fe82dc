"""jail, jls, jexec, rctl, mount and umount. The hooks of a jail.conf do run. A jail's own commands are only noted."""

import json
import re
import subprocess
from pathlib import Path

from .state import Exit, edit, lines, place, read
from .zfs import is_mounted, mountpoint


def _parameters(text):
    found = {}
    for key, operator, value in re.findall(r"^\s*([\w.]+) (\+?=) (.*);$", text, re.MULTILINE):
        value = re.sub(r"\\(.)", r"\1", value[1:-1]) if value.startswith('"') else value
        found[key] = [*(found.get(key, []) if operator == "+=" else []), value]
    return found


def _hooks(name, parameters, *kinds):
    for command in (command for kind in kinds for command in parameters.get(f"exec.{kind}", [])):
        done = subprocess.run(["sh", "-c", command], capture_output=True, text=True, check=False)
        if done.returncode != 0:
            raise Exit(f"{done.stderr}jail: {name}: {command}: failed")


def jail(words, stdin):
    action, name = words[-2:]
    parameters = {}
    if words[0] == "-f":
        parameters = _parameters(stdin() if words[1] == "-" else place(words[1]).read_text())
    if action == "-c":
        if name in read()["jails"]:
            raise Exit(f'jail: "{name}" already exists')
        _hooks(name, parameters, "prepare", "prestart")
        rows = [line.split() for path in parameters.get("mount.fstab", []) for line in Path(path).open()]  # noqa: SIM115
        for source in (row[0] for row in rows if not Path(row[0]).exists()):
            raise Exit(f"jail: {name}: mount_nullfs: {source}: No such file or directory")
        with edit() as state:
            state["jid"] += 1
            state["jails"][name] = {"jid": str(state["jid"]), "name": name, "path": parameters["path"][0]}
            state["mounts"] += [row[:4] for row in rows]
        return f"{name}: created\n"
    with edit() as state:
        root = state["jails"].pop(name)["path"]
        if action == "-r":
            state["mounts"] = [row for row in state["mounts"] if not row[1].startswith(root + "/")]
    _hooks(name, parameters, "poststop", "release")
    return f"{name}: removed\n"


def jls(words, _stdin):
    jails = read()["jails"]
    if words[:1] == ["-j"] and words[1] not in jails:
        raise Exit(f'jls: jail "{words[1]}" not found')
    if "json" in words:
        return json.dumps({"__version": "2", "jail-information": {"jail": list(jails.values())}}) + "\n"
    return lines(f"{name} false" if "dying" in words else name for name in jails)


def jexec(words, stdin):
    name, *command = words[words[0] == "-l" :]
    if name not in read()["jails"]:
        raise Exit(f'jexec: jail "{name}" not found')
    root = Path(read()["jails"][name]["path"])
    with edit() as state:
        state["inside"].append([name, *command])
    # Three of them leave files that the host looks at afterwards.
    if command[0] == "chroot":
        subprocess.run(["tar", "-xf", "-", "-C", f"{root}{command[-1]}"], input=stdin().encode(), check=True)
    elif command[:2] == ["sh", "-c"] and "pw useradd" in command[2]:
        (root / "etc/passwd").write_text(f"root:*:0:0:::\nagent:*:{command[4]}:{command[5]}:::\n")
        (root / command[6].lstrip("/")).mkdir(exist_ok=True)
    elif command[:2] == ["sh", "-c"] and 'cat > "$1.new"' in command[2]:
        Path(f"{root}{command[4]}").parent.mkdir(parents=True, exist_ok=True)
        Path(f"{root}{command[4]}").write_text(stdin())
    return ""


def rctl(words, _stdin):
    if words[:1] not in (["-a"], ["-r"]):
        rules = sorted(f"{subject}={amount}" for subject, amount in read()["rctl"].items())
        return lines(rule for rule in rules if not words or rule.startswith(words[0] + ":"))
    with edit() as state:
        for rule in words[1:]:
            subject, _unused, amount = rule.removesuffix("/jail").partition("=")
            matching = [each for each in state["rctl"] if f"{each}:".startswith(f"{subject}:")]
            if words[0] == "-a":
                state["rctl"][subject] = int(amount.rstrip("G")) << (30 if amount.endswith("G") else 0)
            elif not matching:
                raise Exit(f"rctl: failed to remove rule '{rule}': No such process")
            for each in matching if words[0] == "-r" else ():
                del state["rctl"][each]
    return ""


def mount(_words, _stdin):
    state = read()
    datasets = [name for name in state["datasets"] if is_mounted(name, state["datasets"])]
    own = [f"{name} {mountpoint(name, state['datasets'])} zfs\trw,noatime,nfsv4acls \t0 0" for name in datasets]
    return lines([*own, *(f"{source} {path} {kind}\t{mode}\t\t0 0" for source, path, kind, mode in state["mounts"])])


def umount(words, _stdin):
    with edit() as state:
        state["mounts"].remove([row for row in state["mounts"] if row[1] == words[-1]][-1])
    return ""
