"""Git in a clone that is being made. It never runs as root, and runs none of the repository's programs."""

from __future__ import annotations

import ast
import contextlib
import os
import re
import tempfile
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path

from .._base import files, trees
from .._base.commands import run
from .._base.errors import KeylessError
from . import linked

_INERT = {"core.fsmonitor": "", "core.hooksPath": os.devnull, "core.quotePath": "true"}
_ALONE = {"HOME": "/nonexistent", "XDG_CONFIG_HOME": "/nonexistent", "GIT_TERMINAL_PROMPT": "0"}
#: Not even LFS's, which asks whatever server the repository names.
_NO_FILTER = {"clean": "", "smudge": "", "process": "", "required": "false"}
_NO_OTHER_SETTINGS = {"GIT_CONFIG_NOSYSTEM": "1", "GIT_CONFIG_GLOBAL": os.devnull}
#: All that is taken from a copied repository's settings: how it is stored, and how its lines end.
_TAKEN = (
    *("core.repositoryformatversion", "core.autocrlf", "core.eol"),
    *("extensions.objectformat", "extensions.compatobjectformat", "extensions.refstorage"),
)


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


@dataclass(frozen=True)
class CopiedGit(Git):
    """Git keeps gaining settings that name programs, and has no option to pass over a repository's own.

    So for each command `config` stands in for them. It names no include, and does not turn on config.worktree.
    """

    config: str = ""

    @property
    def own(self) -> Path:
        return Path(self.env["GIT_DIR"])

    def __call__(self, *words: str, stdin: Iterable[str] = (), check: bool = True) -> str:
        with _standing_in(self.own / "config", self.config):
            return super().__call__(*words, stdin=stdin, check=check)


@contextlib.contextmanager
def _standing_in(path: Path, text: str) -> Iterator[None]:
    with tempfile.TemporaryDirectory(dir=path.parent) as aside:
        if was_there := os.path.lexists(path):
            path.rename(Path(aside, path.name))
        try:
            files.write(files.Entry(path, text, 0o644))
            yield
        finally:
            files.remove(path)
            if was_there:
                Path(aside, path.name).rename(path)


def _least_config(own: Path, owner: tuple[int, int]) -> str | None:
    """None if the repository's own is broken, or could say that its data lies elsewhere."""
    outside = Git(own, owner, {**_NO_OTHER_SETTINGS, "GIT_DIR": os.devnull})
    words = "config", "--file", str(own / "config"), "--no-includes", "--null", "--list"
    try:
        entries = outside(*words).split("\0") if (own / "config").is_file() else []
    except KeylessError:
        return None
    pairs = (entry.partition("\n") for entry in entries)
    taken = {key: value if has_value else "true" for key, has_value, value in pairs if key in _TAKEN}
    if not all(re.fullmatch(r"\w*", value, re.ASCII) for value in taken.values()):
        return None
    if any(own.glob("objects/pack/*.promisor")):
        # Otherwise git takes what a partial clone lacks for damage, and prunes nothing.
        taken["extensions.partialclone"] = "nowhere"
    return "".join("[{}]\n{} = {}\n".format(*key.split("."), value) for key, value in taken.items())


def unquoted(name: str) -> str:
    """A path as git prints it. In that form any name passes through text unharmed, and git takes it back."""
    return os.fsdecode(ast.literal_eval(f"b{name}")) if name.startswith('"') else name


def at(copy: Path, directory: str, owner: tuple[int, int]) -> CopiedGit | None:
    """The repository whose top this is, if git would stay within the copy there."""
    copy = Path(os.path.realpath(copy))
    own = Path(os.path.realpath(copy / directory / (linked.named_by(copy / directory) or ".git")))
    if not own.is_relative_to(copy) or not (own / "HEAD").is_file() or os.path.lexists(own / "commondir"):
        return None
    paths = (own / node.path for node in trees.walk_whole(own, lambda node: node.name == "hooks"))
    if any(path.is_symlink() and not Path(os.path.realpath(path)).is_relative_to(copy) for path in paths):
        return None
    if (config := _least_config(own, owner)) is None:
        return None
    # With no protocol, a partial clone fetches nothing.
    env = {"GIT_DIR": str(own), "GIT_WORK_TREE": str(copy / directory), "GIT_ALLOW_PROTOCOL": ""}
    return CopiedGit(copy / directory, owner, {**_NO_OTHER_SETTINGS, **env}, config=config)
