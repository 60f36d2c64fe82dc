"""git-remote-keyless: what git runs for `keyless::NAME` and `keyless::HOST/NAME`. See gitremote-helpers(7).

It runs as the user, perhaps on a machine that has nothing else of keyless, so it imports only the standard library.
It does not offer `connect`, since git would then believe the sandbox's list of refs, print its text as it comes, and
check objects only if the user's settings say so.
"""

from __future__ import annotations

import contextlib
import hashlib
import os
import re
import shlex
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import IO, Any

COMMAND = "/usr/local/bin/keyless"
BASE = "refs/keyless/base"
#: Where the sandbox has the branches that were pushed.
PUSHED = "refs/remotes/host/"
_HEADS, _TAGS = "refs/heads/", "refs/tags/"
_ADDRESS = re.compile(r"(?:(?P<host>\w[\w.@:%+-]*)/)?(?P<name>\w[\w-]*)/?")
# See git-check-ref-format(1).
_BAD_IN_A_REF = re.compile(r"[ ~^:?*\[\\]|\.\.|@\{|/[./]|\.lock(/|$)|[./]$")
_POINTER = re.compile(r"(?m)^version https://git-lfs\.github\.com/spec/v1\noid sha256:([0-9a-f]{64})\nsize ")
_LONGEST_LINE = 4096
# git adds these to any failure of the far side, which has said the true cause.
_MISLEADING = (
    *("", "fatal: Could not read from remote repository."),
    *("Please make sure you have the correct access rights", "and the repository exists."),
)


class Failure(Exception):
    """Its message names the cause."""


def printable(text: str) -> str:
    return "".join(
        each if each.isprintable() and each != "\\" else "".join(f"\\x{byte:02x}" for byte in os.fsencode(each))
        for each in text
    )


def remark(text: str) -> None:
    sys.stderr.write(printable(text) + "\n")
    sys.stderr.flush()


def run(argv: Sequence[str], feed: Iterable[str] = (), fine: Sequence[int] = (0,), **options: Any) -> str:
    """What it writes to standard error may be the sandbox's own text."""
    with tempfile.TemporaryFile() as question, tempfile.TemporaryFile() as answer:
        question.writelines(os.fsencode(line + "\n") for line in feed)
        question.seek(0)
        streams = {"stdin": question, "stdout": answer, "stderr": subprocess.PIPE}
        with subprocess.Popen(argv, **{**streams, **options}) as process:
            _show(process.stderr)
        if process.returncode not in fine:
            raise Failure(f"{argv[0]} {argv[1]} failed.")
        answer.seek(0)
        return os.fsdecode(answer.read())


def git(*words: str, **options: Any) -> str:
    return run(["git", *words], **options)


def _show(errors: Any) -> None:
    while line := errors.readline(_LONGEST_LINE):
        # git pads the far side's lines with spaces.
        if (text := os.fsdecode(line).rstrip()) not in _MISLEADING:
            remark(text)


@contextlib.contextmanager
def failing_as(message: str) -> Iterator[None]:
    try:
        yield
    except Failure as error:
        raise Failure(message) from error


def git_path(name: str) -> Path:
    return Path(git("rev-parse", "--git-path", name).removesuffix("\n")).absolute()


def has(commits: Iterable[str]) -> bool:
    """With all that they lead to."""
    question = "".join(f"{commit}\n" for commit in commits).encode()
    words = ["git", "rev-list", "--objects", "--quiet", "--stdin", "--not", "--all"]
    # A partial clone would ask its own server for them.
    env = {**os.environ, "GIT_ALLOW_PROTOCOL": ""}
    return subprocess.run(words, input=question, capture_output=True, env=env, check=False).returncode == 0


def _without_settings() -> dict[str, str]:
    """For a git that knows neither the user's repository nor the user's settings."""
    kept = {name: value for name, value in os.environ.items() if not name.startswith("GIT_") or name == "GIT_EXEC_PATH"}
    return {**kept, "GIT_CONFIG_NOSYSTEM": "1", "GIT_CONFIG_GLOBAL": os.devnull, "GIT_ALLOW_PROTOCOL": "file"}


@contextlib.contextmanager
def repository_apart() -> Iterator[tuple[Path, dict[str, str]]]:
    """Its directory, and the environment for git in it. Beside the user's objects there is room for more."""
    kind = git("rev-parse", "--show-object-format").strip()
    with tempfile.TemporaryDirectory(prefix="tmp_keyless-", dir=git_path("objects")) as place:
        env = {**_without_settings(), "GIT_DIR": place}
        git("init", "--quiet", "--bare", "--template=", f"--object-format={kind}", env=env)
        yield Path(place), env


def lend_history(apart: Path) -> None:
    """Let a repository apart see the user's objects, and where a shallow history ends."""
    (apart / "objects/info/alternates").write_text("../..\n")
    if git_path("shallow").exists():
        shutil.copyfile(git_path("shallow"), apart / "shallow")


def large_files(commits: Iterable[str], known: Sequence[str], env: Mapping[str, str]) -> dict[str, Path]:
    """The files of Git LFS that these commits add to the `known` ones: each one's hash, and where the user keeps it."""
    words = ["rev-list", "--objects", "--no-object-names", "--filter=blob:limit=1024", "--ignore-missing", "--stdin"]
    objects = git(*words, "--not", *known, feed=commits, env=env).split()
    kinds = git("cat-file", "--batch-check=%(objectname) %(objecttype)", feed=objects, env=env)
    names = _POINTER.findall(git("cat-file", "--batch", feed=re.findall(r"(?m)^(\w+) blob$", kinds), env=env))
    common = Path(git("rev-parse", "--git-common-dir").removesuffix("\n")).absolute()
    store = common / (git("config", "lfs.storage", fine=(0, 1)).removesuffix("\n") or "lfs") / "objects"
    return {name: store / name[:2] / name[2:4] / name for name in names}


class Sandbox:
    def __init__(self, address: str) -> None:
        found = _ADDRESS.fullmatch(address)
        if not found:
            raise Failure(f"keyless::{address} is no sandbox's address. Write keyless::NAME or keyless::HOST/NAME.")
        self.host, self.name = found["host"], found["name"]
        if not self.host and not os.path.exists(COMMAND):
            raise Failure(f"This machine has no sandboxes. Name their host, as in keyless::HOST/{self.name}.")
        self.label = f"{self.name}@{re.sub(r'[:%]', '-', self.host.rpartition('@')[2])}" if self.host else self.name

    def command(self, request: str, commits: Iterable[str] = ()) -> str:
        """For a shell."""
        command = shlex.join([COMMAND, "git", self.name, request, *commits])
        if self.host:
            configured = os.environ.get("GIT_SSH_COMMAND") or git("config", "core.sshCommand", fine=(0, 1)).strip()
            ssh = configured or shlex.quote(os.environ.get("GIT_SSH", "ssh"))
            command = f"{ssh} {shlex.join([self.host, command])}"
        return command

    def service(self, service: str, commits: Iterable[str] = ()) -> list[str]:
        """The words that make one of git's commands talk to it. git adds the path, which the comment takes."""
        return [f"--{service}={self.command(service, commits)} #", "/"]

    def refs(self) -> tuple[dict[str, str], str]:
        """Those with a name that can be shown, and the one that HEAD stands for."""
        words = ["ls-remote", "--symref", *self.service("upload-pack")]
        with failing_as(f"The repository of {self.label} could not be read."):
            listing = git(*words, env=_without_settings(), cwd="/")
        refs = {}
        for commit, ref in re.findall(r"(?m)^([0-9a-f]{40}|[0-9a-f]{64})\t(.+)$", listing):
            if ref.isprintable() and not _BAD_IN_A_REF.search(ref):
                refs[ref] = commit
            elif ref.startswith(_HEADS):
                remark(f"keyless: left out the branch {ref[len(_HEADS) :][:200]}, for its name. Rename it.")
        head = re.search(r"(?m)^ref: (.+)\tHEAD$", listing)
        return refs, head[1] if head else ""

    def bring(self, commits: set[str]) -> None:
        """They are checked in a repository apart, since git keeps some of what it has refused."""
        if has(commits):
            return
        own = git("rev-parse", "--show-object-format").strip()
        if {len(commit) for commit in commits} != {{"sha1": 40, "sha256": 64}[own]}:
            raise Failure(f"This repository uses {own}, and that of {self.label} does not.")
        with repository_apart() as (apart, env), failing_as(f"Nothing was taken from {self.label}."):
            git("config", "fetch.fsckObjects", "true", env=env)
            lend_history(apart)
            # Without --lock-pack, git 2.39 crashes after it has checked the pack.
            words = ["fetch-pack", "--keep", "--lock-pack", "--thin", "--quiet", "--no-progress", "--stdin"]
            git(*words, *self.service("upload-pack"), feed=sorted(commits), env=env)
            self._bring_large_files(large_files(commits, ["--alternate-refs"], env))
            for path in apart.glob("objects/pack/*.pack"):
                with path.open("rb") as pack:
                    git("index-pack", "--stdin", stdin=pack)
        if not has(commits):
            raise Failure(f"{self.label} lacks part of its commits' history, as a shallow clone does, and so do you.")

    def _bring_large_files(self, files: Mapping[str, Path]) -> None:
        """They come as a pack of plain blobs. Each is kept only under its own hash, and only if it was asked for."""
        wanted = {name: path for name, path in files.items() if not path.exists()}
        if not wanted:
            return
        with repository_apart() as (apart, env), tempfile.TemporaryFile() as pack:
            run(["sh", "-c", self.command("upload-lfs")], wanted, stdout=pack, env=_without_settings())
            pack.seek(0)
            git("index-pack", "--stdin", stdin=pack, env=env)
            listing = git("cat-file", "--batch-all-objects", "--batch-check=%(objectname)", env=env)
            for blob in listing.split()[: len(wanted)]:
                digest = hashlib.sha256()
                with (apart / "draft").open("w+b") as file:
                    git("cat-file", "blob", blob, stdout=file, env=env)
                    file.seek(0)
                    while chunk := file.read(1 << 20):
                        digest.update(chunk)
                if path := wanted.pop(digest.hexdigest(), None):
                    path.parent.mkdir(parents=True, exist_ok=True)
                    shutil.move(file.name, path)
        if wanted:
            remark(f"keyless: {self.label} sent only pointers for some files of Git LFS (files: {len(wanted)}).")

    def send_large_files(self, commits: Sequence[str], known: Sequence[str]) -> None:
        """Before the commits, so that a push that fails here can be repeated."""
        files = large_files(commits, known, os.environ).values()
        if paths := [str(path) for path in files if path.exists()]:
            with repository_apart() as (_apart, env), tempfile.TemporaryFile() as pack:
                blobs = git("hash-object", "-w", "--no-filters", "--stdin-paths", feed=paths, env=env).split()
                git("pack-objects", "--quiet", "--stdout", "--window=0", feed=blobs, stdout=pack, env=env)
                pack.seek(0)
                with failing_as(f"{self.label} did not take the files of Git LFS, so nothing was pushed."):
                    run(["sh", "-c", self.command("receive-lfs")], stdin=pack, env=_without_settings())
        if len(paths) < len(files):
            remark(f"keyless: you have only pointers for some files of Git LFS (files: {len(files) - len(paths)}).")


def _renamed(refs: Mapping[str, str], old: str, new: str) -> dict[str, str]:
    return {new + ref[len(old) :]: commit for ref, commit in refs.items() if ref.startswith(old)}


class Helper:
    def __init__(self, remote: str, address: str) -> None:
        self._sandbox = Sandbox(address)
        # A remote with a name has its own refspec. Outside a repository, git can only be asking for the list.
        self._keeps_branches = remote == f"keyless::{address}" and bool(os.environ.get("GIT_DIR"))
        self._known: list[str] = []
        self._awaits_push = False
        self._options = {"verbosity": "1", "dry-run": "false", "object-format": "", "followtags": "", "cas": ""}

    def answer(self, lines: Sequence[str]) -> list[str]:
        verb, _space, rest = lines[0].partition(" ")
        arguments = [line.partition(" ")[2] for line in lines]
        if verb == "capabilities":
            return ["fetch", "push", "option", "object-format", ""]
        if verb == "option":
            name, _space, value = rest.partition(" ")
            if name not in self._options:
                return ["unsupported"]
            self._options[name] = value
            return ["ok"]
        if verb == "list":
            return [*self._list(for_push=bool(rest)), ""]
        if verb == "fetch":
            self._sandbox.bring({argument.split()[0] for argument in arguments})
            return [""]
        if verb == "push":
            return [*self._push([each for each, line in zip(arguments, lines) if line.startswith("push ")]), ""]
        raise Failure(f"git asked for {verb}, which this helper does not know.")

    def finish(self) -> None:
        """The hook of Git LFS runs between the list and the push, and looks for a server."""
        if self._awaits_push and (hook := git_path("hooks/pre-push")).is_file() and b"git lfs" in hook.read_bytes():
            self._tell("keyless: if Git LFS stopped this push, set GIT_LFS_SKIP_PUSH=1. Its files go along anyway.")

    def _tell(self, text: str) -> None:
        if self._options["verbosity"] != "0":
            remark(text)

    def _list(self, for_push: bool) -> Iterator[str]:
        refs, head = self._sandbox.refs()
        self._awaits_push = for_push
        if for_push:
            self._known = sorted({at for ref, at in refs.items() if ref.startswith((PUSHED, BASE, "HEAD"))})
            shown = {**_renamed(refs, PUSHED, _HEADS), **_renamed(refs, _TAGS, _TAGS)}
        else:
            # No tag: git would follow it, and take it for one of the user's.
            shown = {ref: at for ref, at in refs.items() if ref.startswith(_HEADS) or ref in ("HEAD", BASE)}
            if self._keeps_branches:
                self._keep_branches(shown)
        if refs:
            yield f":object-format {'sha256' if len(max(refs.values())) == 64 else 'sha1'}"
        for ref, commit in shown.items():
            yield f"@{head} HEAD" if ref == "HEAD" and head.startswith(_HEADS) and head in shown else f"{commit} {ref}"

    def _keep_branches(self, refs: Mapping[str, str]) -> None:
        """Without a refspec git wants only HEAD. If it has that, the list is all that it asks for."""
        place = f"refs/remotes/keyless/{self._sandbox.label}/"
        wanted = _renamed(refs, _HEADS, place)
        if not refs:
            raise Failure(f"{self._sandbox.label} has no commits yet.")
        self._sandbox.bring(set(refs.values()))
        if set(git("cat-file", "--batch-check=%(objecttype)", feed=refs.values()).split()) != {"commit"}:
            raise Failure(f"A branch of {self._sandbox.label} points at something that is no commit.")
        had = dict(
            line.split() for line in git("for-each-ref", "--format=%(refname) %(objectname)", place).splitlines()
        )
        gone, moved = sorted(had.keys() - wanted.keys()), [ref for ref in wanted if wanted[ref] != had.get(ref)]
        update = ["update-ref", "--no-deref", "--stdin", "--create-reflog", "-m", "fetch from a sandbox"]
        # One after the other, since the branch a/b may have taken the place of a.
        git(*update, feed=(f"delete {ref}" for ref in gone))
        git(*update, feed=(f"update {ref} {wanted[ref]}" for ref in moved))
        for ref in (*gone, *moved):
            old, new = had.get(ref, "")[:7], wanted.get(ref, "")[:7]
            what = f"  {old}..{new}" if old and new else "* [new branch]" if new else f"- [deleted] {old}"
            self._tell(f" {what:19} {ref[len(place) :]:10} -> {ref.removeprefix('refs/remotes/')}")
        if not gone and not moved:
            self._tell(f"keyless: {place.removeprefix('refs/remotes/')}* is up to date.")

    def _push(self, refspecs: Sequence[str]) -> Iterator[str]:
        self._awaits_push = False
        asked, sent, commits = {}, [], []
        for refspec in refspecs:
            source, _colon, ref = refspec.removeprefix("+").rpartition(":")
            if ref.startswith(_HEADS):
                # No branch of the agent's is touched. git has already refused what is no fast-forward.
                target = PUSHED + ref[len(_HEADS) :]
                commit = source and git("rev-parse", "--verify", "--end-of-options", f"{source}^{{commit}}").strip()
                sent.append(f"+{commit}:{target}")
                commits += [commit] if commit else []
            elif ref.startswith(_TAGS):
                target = ref
                sent.append(refspec)
            else:
                yield f"error {ref} a sandbox takes only branches and tags"
                continue
            asked[target] = ref
        if not sent:
            return
        is_dry = self._options["dry-run"] == "true"
        if commits and not is_dry:
            self._sandbox.send_large_files(commits, self._known)
        words = ["send-pack", "--thin", "--helper-status", "--no-signed", *["--dry-run"] * is_dry]
        service = self._sandbox.service("receive-pack", () if is_dry else commits)
        report = git(*words, *service, *sent, fine=range(256), env={**os.environ, "GIT_ALLOW_PROTOCOL": "file"})
        statuses = {ref: (word, why) for word, ref, why in re.findall(r"(?m)^(ok|error) (\S+) ?(.*)$", report)}
        for target, ref in asked.items():
            word, why = statuses.get(target, ("error", "the message above says why"))
            if word == "ok":
                yield from (f"ok {ref}", f"option refname {target}")
            else:
                # git would undo the escapes in a message that began with a quote.
                yield f"error {ref} " + printable(why[:200]).lstrip('" ')


def _requests(stream: IO[bytes]) -> Iterator[list[str]]:
    """Fetches and pushes come several at a time, with an empty line after them."""
    lines = (os.fsdecode(line).removesuffix("\n") for line in stream)
    for first in iter(lambda: next(lines, ""), ""):
        yield [first, *(iter(lambda: next(lines, ""), "") if first.startswith(("fetch ", "push ")) else ())]


def main(words: Sequence[str]) -> int:
    if len(words) != 2:
        remark("git runs this by itself, for `git fetch keyless::NAME` and `git push keyless::NAME`.")
        return 2
    try:
        helper = Helper(*words)
        for request in _requests(sys.stdin.buffer):
            sys.stdout.buffer.writelines([os.fsencode(line + "\n") for line in helper.answer(request)])
            sys.stdout.buffer.flush()
        helper.finish()
    except (Failure, OSError) as error:
        remark(f"keyless: {error}")
        return 128
    except KeyboardInterrupt:
        return 130
    return 0
