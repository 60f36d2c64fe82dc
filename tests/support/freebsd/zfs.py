"""zfs and zpool. A dataset is a directory, and a snapshot is a copy of it."""

import getopt
import shutil
import subprocess
import time

from .state import Exit, edit, home, lines, place, read


def mountpoint(name, datasets):
    parent, _unused, leaf = name.rpartition("/")
    if "mountpoint" in datasets[name]:
        return datasets[name]["mountpoint"]
    above = mountpoint(parent, datasets)
    return above if above == "none" else f"{above}/{leaf}"


def is_mounted(name, datasets):
    return "@" not in name and not datasets[name].get("unmounted") and mountpoint(name, datasets) != "none"


def directory(name, datasets):
    """Where a dataset's files are."""
    path = mountpoint(name, datasets)
    return home() / "unmountable" / name if path == "none" else place(path)


def _copy(source, target):
    target.mkdir(parents=True, exist_ok=True)
    subprocess.run(["cp", "-a", f"{source}/.", target], check=True)


def _frozen(snapshot, datasets):
    return home() / "snapshots" / str(datasets[snapshot]["createtxg"])


def _below(top, datasets):
    return sorted(name for name in datasets if name == top or name.startswith((f"{top}/", f"{top}@")))


def _clones(snapshot, datasets):
    return [name for name, each in datasets.items() if each.get("origin") == snapshot]


def _need(name, datasets):
    if name not in datasets:
        raise Exit(f"cannot open '{name}': dataset does not exist")


def _add(name, state, **properties):
    if name in state["datasets"]:
        raise Exit(f"cannot create {'snapshot ' if '@' in name else ''}'{name}': dataset already exists")
    if "@" not in name and name.rpartition("/")[0] not in state["datasets"]:
        raise Exit(f"cannot create '{name}': parent does not exist")
    state["txg"] += 1
    state["datasets"][name] = {"createtxg": state["txg"], "creation": int(time.time()), **properties}


def _cell(name, column, datasets):
    own = datasets[name]
    if "@" in name:
        known = {"used": 0, "written": 0, "userrefs": 0, "clones": ",".join(_clones(name, datasets)) or "-"}
    else:
        known = dict.fromkeys(("used", "quota", "refreservation", "creation"), 0)
        # As if access times had been written, so that only `zfs diff` can tell.
        known["written"] = 4096
        known.update(mounted="yes" if is_mounted(name, datasets) else "no", mountpoint=mountpoint(name, datasets))
    return str({**known, **own, "name": name}.get(column, "-"))


def _list(words):
    options, names = getopt.getopt(words, "Hprd:t:o:s:")
    options, datasets, rows = dict(options), read()["datasets"], []
    kinds = options.get("-t", "filesystem")
    for top in (name for name in names if name in datasets):
        depth = 99 if "-r" in options else int(options.get("-d", 0))
        for name in _below(top, datasets):
            is_near = name[len(top) :].count("/") + name[len(top) :].count("@") <= depth
            if is_near and (kinds == "all" or ("snapshot" if "@" in name else "filesystem") in kinds):
                rows.append("\t".join(_cell(name, column, datasets) for column in options["-o"].split(",")))
    missing = [f"cannot open '{name}': dataset does not exist" for name in names if name not in datasets]
    if missing:
        raise Exit("\n".join(missing), stdout=lines(rows))
    return lines(rows)


def _destroy(name, datasets, defer=False):
    if name not in datasets and "@" in name:
        raise Exit("could not find any snapshots to destroy; check snapshot names.")
    _need(name, datasets)
    doomed = _below(name, datasets)
    clones = [clone for each in doomed for clone in _clones(each, datasets) if clone not in doomed]
    if clones and defer:
        datasets[name]["defer_destroy"] = "on"
        return
    if clones:
        kind = "snapshot" if "@" in name else "filesystem"
        advice = "use '-R' to destroy the following datasets:"
        raise Exit("\n".join([f"cannot destroy '{name}': {kind} has dependent clones", advice, *clones]))
    for each in reversed(doomed):
        shutil.rmtree(_frozen(each, datasets) if "@" in each else directory(each, datasets), ignore_errors=True)
    for origin in {datasets.pop(each).get("origin") for each in doomed}:
        if "defer_destroy" in datasets.get(origin, {}):
            _destroy(origin, datasets, defer=True)


def _move(verb, names, datasets):
    old, new = (names[1], names[1]) if verb == "inherit" else names
    _need(old, datasets)
    if verb == "rename" and new in datasets:
        raise Exit(f"cannot rename '{old}': dataset already exists")
    before = None if "@" in old else directory(old, datasets)
    if verb == "inherit":
        del datasets[old]["mountpoint"]
    renamed = {name: new + name[len(old) :] for name in _below(old, datasets)}
    for name, target in renamed.items():
        datasets[target] = datasets.pop(name)
    for each in (each for each in datasets.values() if each.get("origin") in renamed):
        each["origin"] = renamed[each["origin"]]
    if before:
        if directory(new, datasets).exists():
            directory(new, datasets).rmdir()
        shutil.move(before, directory(new, datasets))
        if verb == "rename":
            # The old mount point stays.
            before.mkdir()


def zfs(words, _stdin):
    verb = words[0]
    if verb == "list":
        return _list(words[1:])
    options, names = getopt.getopt(words[1:], "rduo:")
    properties = dict(value.split("=", 1) for option, value in options if option == "-o")
    with edit() as state:
        datasets = state["datasets"]
        if verb == "create":
            _add(names[0], state, **properties)
            directory(names[0], datasets).mkdir(parents=True, exist_ok=True)
        elif verb == "snapshot":
            for name in names:
                _need(name.partition("@")[0], datasets)
                _add(name, state)
                _copy(directory(name.partition("@")[0], datasets), _frozen(name, datasets))
        elif verb == "clone":
            _need(names[0], datasets)
            _add(names[1], state, origin=names[0], **properties)
            _copy(_frozen(names[0], datasets), directory(names[1], datasets))
        elif verb == "destroy":
            _destroy(names[0], datasets, defer=("-d", "") in options)
        elif verb == "set":
            datasets[names[-1]].update(word.split("=") for word in names[:-1])
        elif verb in ("mount", "unmount"):
            datasets[names[0]]["unmounted"] = verb == "unmount"
        elif verb in ("inherit", "rename"):
            _move(verb, names, datasets)
        else:
            raise NotImplementedError(words)
    return ""


def zpool(words, _stdin):
    if words == ["sync", "zroot"]:
        return ""
    if words != ["list", "-H", "-o", "name,health,altroot"]:
        raise NotImplementedError(words)
    return "zroot\tONLINE\t-\n"
