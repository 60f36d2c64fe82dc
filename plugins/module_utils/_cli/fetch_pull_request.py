"""Push a task's branch and open a draft, with the user's own git and gh."""

from __future__ import annotations

import os
import re
import shutil

from .._base.display import printable
from .._base.errors import KeylessError
from .fetch_objects import commit_of
from .fetch_parcel import Label
from .git_helper import failing_as, git, run

_LONGEST_TITLE = 72
# GitHub takes 65,536 characters in all.
_LONGEST_TEXT = 20_000


class Draft:
    def __init__(self, remote: str | None) -> None:
        """It refuses what can be known to fail, before anything is pushed."""
        if shutil.which("gh") is None:
            raise KeylessError("--pr needs GitHub's command, gh. Install that, or leave out --pr and push the branch.")
        remotes = git("remote").splitlines()
        usual = git("config", "remote.pushDefault", fine=(0, 1)).strip() or (
            remotes[0] if len(remotes) == 1 else "origin"
        )
        self.remote = remote or usual
        if self.remote not in remotes:
            remedy = f"Name one of these with --remote: {', '.join(remotes)}." if remotes else "Add one."
            raise KeylessError(f"This repository has no remote {self.remote!r} to push to. {remedy}")
        self._env = dict(os.environ)
        if len(remotes) > 1:
            # gh would choose by itself, and look for the branch where it was not pushed.
            self._env["GH_REPO"] = git("config", f"remote.{self.remote}.url").strip()

    def unpublished(self, base: str) -> int:
        """How many of the user's own commits would go along, as far as this repository knows."""
        return int(git("rev-list", "--count", base, "--not", f"--remotes={self.remote}", "--"))

    def open(self, label: Label, branch: str) -> str:
        """Returns its address. One that is open already is kept."""
        with failing_as(f"gh could not ask the forge, so nothing was pushed. {branch} is in your repository."):
            asking = ["gh", "pr", "list", f"--head={branch}", "--json=url,isCrossRepository"]
            known = run([*asking, "--jq=.[] | select(.isCrossRepository | not) | .url"], env=self._env).split()
        with failing_as(f"The push to {self.remote} failed. {branch} is in your repository."):
            ref = f"refs/heads/{branch}"
            git("push", "--quiet", "--no-follow-tags", "--recurse-submodules=no", "--", self.remote, f"{ref}:{ref}")
        if known:
            return known[0]
        began_on = label.saved.began_on
        target = [f"--base={began_on}"] if began_on and commit_of(f"refs/remotes/{self.remote}/{began_on}") else []
        with failing_as(f"{branch} is pushed, but gh opened no pull request. Run this again to try once more."):
            creating = ["gh", "pr", "create", "--draft", f"--head={branch}", *target, f"--title={title(label)}"]
            return run([*creating, "--body-file=-"], [body(label)], env=self._env).strip().rpartition("\n")[2]


def title(label: Label) -> str:
    first = next(filter(None, (line.strip("\ufeff \t") for line in label.prompt.splitlines())), label.task)
    text = printable(" ".join(first.split()), keep="\\")
    return text if len(text) <= _LONGEST_TITLE else text[: _LONGEST_TITLE - 3] + "..."


def body(label: Label) -> str:
    parts = [f"The task `{label.task}`, by `{label.agent}` in a sandbox. Its outcome: {label.outcome}."]
    parts += ["Prompt:", _as_text(label.prompt)]
    if label.check:
        parts += ["Check:", _as_text(label.check)]
    if label.saved.result.unsaved:
        parts.append("The branch lacks some of its work.")
    return "\n\n".join(parts)


def _as_text(text: str) -> str:
    """In a block that it cannot close, so that it mentions nobody, closes no issue and loads no image."""
    shown = printable(text.replace("\r\n", "\n").strip("\n"), keep="\n\t\\")
    shown = shown if len(shown) <= _LONGEST_TEXT else shown[:_LONGEST_TEXT] + "\n..."
    fence = "`" * max(3, 1 + max(map(len, re.findall("`+", shown)), default=0))
    return f"{fence}text\n{shown}\n{fence}"
