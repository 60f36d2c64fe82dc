"""A new, empty git repository. It runs under a uid that owns nothing, and reads no settings but its own."""

from __future__ import annotations

import contextlib
import fcntl
import os
import pwd
import subprocess
import tempfile
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import IO

from ..._base import files, trees
from ..._base.commands import SYSTEM_PATH, find_program
from ..._base.display import printable
from ..._base.errors import KeylessError
from ..._systems.accounts import SPARE_IDS

# Not TMPDIR, which may lie where such a uid cannot pass.
_PLACE, _PREFIX = Path("/var/tmp"), "keyless-git-"


class Repository:
    def __init__(self, top: Path, uid: int) -> None:
        self.top, self._uid = top, uid

    def put(self, path: str, content: Iterable[bytes]) -> None:
        """A plain file in the work tree, which holds no link."""
        (self.top / path).parent.mkdir(parents=True, exist_ok=True)
        for parent in list(Path(path).parents)[:-1]:
            (self.top / parent).chmod(0o755)
        with open(self.top / path, "wb") as file:
            file.writelines(content)
        (self.top / path).chmod(0o644)

    def run(self, words: list[str], stdin: Iterable[bytes] | int = (), stdout: IO[bytes] | None = None) -> bytes:
        """Status 1 is no failure: it is how git says that nothing matched."""
        settings = {"GIT_CONFIG_NOSYSTEM": "1", "GIT_CONFIG_GLOBAL": os.devnull, "GIT_ATTR_NOSYSTEM": "1"}
        account = {"user": self._uid, "group": self._uid, "extra_groups": []} if os.geteuid() == 0 else {}
        with tempfile.TemporaryFile() as output, tempfile.TemporaryFile() as errors:
            process = subprocess.Popen(  # type: ignore[call-overload]
                ["git", *words],
                stdin=stdin if isinstance(stdin, int) else subprocess.PIPE,
                stdout=stdout or output,
                stderr=errors,
                cwd=self.top,
                env={"PATH": SYSTEM_PATH, "HOME": "/nonexistent", "LC_ALL": "C", **settings},
                start_new_session=True,
                umask=0o022,
                **account,
            )
            with contextlib.suppress(BrokenPipeError), process, contextlib.ExitStack() as ending:
                # It has its own session, so no signal for this process reaches it.
                ending.callback(process.kill)
                if not isinstance(stdin, int):
                    with contextlib.suppress(BrokenPipeError), process.stdin:
                        process.stdin.writelines(stdin)
                process.wait()
            if process.wait() not in (0, 1):
                errors.seek(0)
                raise KeylessError(f"git {words[0]} failed: {printable(os.fsdecode(errors.read(500)).strip())}")
            output.seek(0)
            return output.read()


@contextlib.contextmanager
def repository(is_sha256: bool = False) -> Iterator[Repository]:
    if find_program("git") is None:
        raise KeylessError("git is not installed. Run site.yml.")
    sweep()
    uid = min(set(SPARE_IDS) - {account.pw_uid for account in pwd.getpwall()})
    top = Path(tempfile.mkdtemp(prefix=_PREFIX, dir=_PLACE))
    with trees.opened(top, ()) as held, contextlib.ExitStack() as ending:
        ending.callback(files.remove, top)
        # Before it is given away, since `sweep` goes by the owner.
        fcntl.flock(held, fcntl.LOCK_EX)
        if os.geteuid() == 0:
            os.chown(top, uid, uid)
        made = Repository(top, uid)
        made.run(["init", "--quiet", "--template=", f"--object-format={'sha256' if is_sha256 else 'sha1'}"])
        yield made


def sweep() -> None:
    """Delete those that a killed process has left. Anyone can make something of such a name."""
    for top in _PLACE.glob(f"{_PREFIX}*"):
        with contextlib.suppress(OSError, KeylessError), trees.opened(_PLACE.resolve(), [top.name]) as held:
            if os.fstat(held).st_uid in SPARE_IDS:
                fcntl.flock(held, fcntl.LOCK_EX | fcntl.LOCK_NB)
                files.remove(top)
