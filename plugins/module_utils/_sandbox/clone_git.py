"""Git in a clone that is being made. It never runs as root, and runs none of the repository's programs."""

from __future__ import annotations

import ast
import os
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path

from .._base import trees
from .._base.commands import run
from .._base.errors import KeylessError
from . import linked

_INERT = {"core.fsmonitor": "", "core.hooksPath": os.devnull, "core.quotePath": "true"}
_ALONE = {"HOME": "/nonexistent", "XDG_CONFIG_HOME": "/nonexistent", "GIT_TERMINAL_PROMPT": "0"}
#: Not even LFS's, which asks whatever server the repository names.
_NO_FILTER = {"clean": "", "smudge": "", "process": "", "required": "false"}


@dataclass(frozen=True)
class Git:
    top: Path
    owner: tuple[int, int]
    env: Mapping[str, str] = field(default_factory=dict, repr=False)
    settings: Mapping[str, str] = field(default_factory=dict)

    def __call__(self, *words: str, stdin: Iterable[str] = (), check: bool = True) -> str:
        """`stdin` is in lines."""
        env = {**_ALONE, **self.env}
        # After any that the sandbox's `env` passes in the same way.
        first = int(env.get("GIT_CONFIG_COUNT") or 0)
        for number, (key, value) in enumerate({**_INERT, **self.settings}.items(), first):
            env.update({f"GIT_CONFIG_KEY_{number}": key, f"GIT_CONFIG_VALUE_{number}": value})
            env["GIT_CONFIG_COUNT"] = str(number + 1)
        return run(
            ["git", *words],
            check=check,
            stdin="".join(f"{line}\n" for line in stdin),
            env=env,
            cwd=self.top,
            user=self.owner[0],
            group=self.owner[1],
            extra_groups=[],
            start_new_session=True,
            umask=0o022,
        ).stdout

    def setting(self, settings: Mapping[str, str]) -> Git:
        return replace(self, settings={**self.settings, **settings})

    def without_filters(self) -> Git:
        keys = self("config", "--null", "--name-only", "--get-regexp", r"^filter\.", check=False).split("\0")
        if not all(key.isprintable() and "\ufffd" not in key for key in keys):
            raise KeylessError("git's settings have a filter with an unreadable name. Remove that from the source.")
        filters = {key.rpartition(".")[0] for key in keys if key}
        return self.setting({f"{name}.{part}": value for name in filters for part, value in _NO_FILTER.items()})

    def head(self) -> str:
        """Empty before the first commit."""
        return self("rev-parse", "--quiet", "--verify", "HEAD^{commit}", check=False).strip()


def unquoted(name: str) -> str:
    """A path as git prints it. In that form any name passes through text unharmed, and git takes it back."""
    return os.fsdecode(ast.literal_eval(f"b{name}")) if name.startswith('"') else name


def at(copy: Path, directory: str, owner: tuple[int, int]) -> Git | None:
    """The repository whose top this is, if git would stay within the copy there."""
    copy = Path(os.path.realpath(copy))
    own = Path(os.path.realpath(copy / directory / (linked.named_by(copy / directory) or ".git")))
    if not own.is_relative_to(copy) or not (own / "HEAD").is_file() or os.path.lexists(own / "commondir"):
        return None
    paths = (own / node.path for node in trees.walk_whole(own, lambda node: node.name == "hooks"))
    if any(path.is_symlink() and not Path(os.path.realpath(path)).is_relative_to(copy) for path in paths):
        return None
    # With no protocol, a partial clone fetches nothing.
    env = {"GIT_DIR": str(own), "GIT_WORK_TREE": str(copy / directory), "GIT_ALLOW_PROTOCOL": ""}
    return Git(copy / directory, owner, env).without_filters()
