"""The files of /etc that are still as their Debian package shipped them. Many programs do not start without theirs.

Such a file holds no token that was added on this host. Sandboxes get copies, which a later edit does not reach.
"""

from __future__ import annotations

import collections
import contextlib
import fnmatch
import hashlib
import json
import os
import re
import stat
from collections.abc import Sequence
from pathlib import Path

from ..._base import files, roots

COPIES = roots.RUN / "package-settings"
_STATUS = Path("/var/lib/dpkg/status")
_CONFFILE = re.compile(rb"^ /etc/(\S.*) ([0-9a-f]{32})$", re.MULTILINE)
# bubblewrap takes 9000 arguments, and each file costs three.
_MOST = 1200


def names(left_out: Sequence[str], etc: Path = Path("/etc"), status: Path = _STATUS, top: Path = COPIES) -> list[str]:
    """Each has a copy under `top`. They are renewed whenever a package has changed."""
    stamp, index = [status.stat().st_mtime_ns, *left_out], top.with_suffix(".json")
    with files.locked(top.with_suffix(".lock")):
        before = json.loads(files.read_text(index) or "{}")
        if before.get("stamp") == stamp:
            return list(before["names"])
        found = _as_shipped(etc, status, left_out)
        # A running sandbox has the directory, so it is changed in place.
        for path in [path for path in top.rglob("*") if path.is_file() and str(path.relative_to(top)) not in found]:
            path.unlink()
        files.write_all(files.outdated([files.directory(top), *(files.Entry(top / one, *found[one]) for one in found)]))
        files.write(files.Entry(index, json.dumps({"stamp": stamp, "names": sorted(found)})))
        return sorted(found)


def _as_shipped(etc: Path, status: Path, left_out: Sequence[str]) -> dict[str, tuple[str, int]]:
    """The text and the mode of each."""
    found = {}
    for listed, digest in _CONFFILE.findall(status.read_bytes()):
        path = etc / (name := os.fsdecode(listed))
        if any(fnmatch.fnmatch(name, each) or fnmatch.fnmatch(name, f"{each}/*") for each in left_out):
            continue
        with contextlib.suppress(FileNotFoundError, NotADirectoryError):
            mode = path.lstat().st_mode
            is_public = all((etc / parent).stat().st_mode & stat.S_IXOTH for parent in Path(name).parents)
            if stat.S_ISREG(mode) and mode & stat.S_IROTH and is_public:
                content = path.read_bytes()
                if hashlib.md5(content, usedforsecurity=False).hexdigest() == digest.decode():
                    found[name] = content.decode("utf-8", "surrogateescape"), mode & 0o755
    # Where there are too many, the largest directories give way: they are tables for daemons and devices.
    sizes = collections.Counter(name.partition("/")[0] for name in found)
    return {name: found[name] for name in sorted(found, key=lambda name: sizes[name.partition("/")[0]])[:_MOST]}
