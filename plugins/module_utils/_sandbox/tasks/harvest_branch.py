"""Make one branch of all that an agent has done, in scratch repositories, and describe it."""

from __future__ import annotations

import contextlib
import hashlib
import os
import re
import tempfile
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from ..._base import trees
from ..._base.errors import KeylessError
from ..._model.sandbox import Confinement
from ..review import checkout, object_copy
from ..review.compare import chunks
from ..review.merged import LFS_POINTER
from ..review.patch import searchable
from ..review.scratch_git import Repository
from . import harvest_commits, harvest_files, harvest_forms, harvest_store, record
from .harvest_commits import between, lines
from .harvest_files import Side
from .harvest_remarks import Remarks
from .harvest_store import Saved

_MOST_LISTED = 10_000
_CHUNK = 1 << 20
_WORDS = {"A": "added", "D": "deleted"}


@contextlib.contextmanager
def made(
    sandbox: Confinement, target: checkout.Checkout, before: Path, now: Path, once_copied: Callable[[], None]
) -> Iterator[Branch]:
    began, live = Side.at(before), Side.at(now)
    with object_copy.of([began.git]) as known, object_copy.on_top_of(known, began.git.is_sha256) as checked:
        with object_copy.on_top_of(known, began.git.is_sha256, live.git) as copy:
            once_copied()
            branch = Branch(sandbox, checked, began, live)
            commits = harvest_commits.take(copy, checked, began.git, live.git, branch.base, branch.remarks)
        branch.finish(commits, target)
        yield branch


class Branch:
    def __init__(self, sandbox: Confinement, repository: Repository, began: Side, now: Side) -> None:
        self._sandbox, self._repository, self._began, self._now = sandbox, repository, began, now
        self.base, self.remarks = harvest_commits.commit_of(repository, began.git.base), Remarks()
        self._large: dict[str, str] = {}
        self._saved = Saved(record.Result())

    @property
    def is_whole(self) -> bool:
        return not self.remarks.unsaved.lines()

    @property
    def content(self) -> tuple[str, ...]:
        return self._saved.content

    def finish(self, commits: harvest_commits.Commits, target: checkout.Checkout) -> None:
        repository, name, start = self._repository, self._sandbox.name, self.base
        if not start:
            tree = harvest_forms.tree_of(repository, harvest_files.at_the_start(repository, self._began, target))
            start = self._commit(tree, "", f"The files with which {name} began")
        head, exclude = commits.head or start, self._sandbox.workspace.exclude
        committed, first = (harvest_forms.files_of(repository, commit) for commit in (head, start))
        leftovers = harvest_files.Leftovers(repository, self._began, self._now, target, exclude, self.remarks)
        last, self._large = leftovers.on_top_of(committed, first)
        tree = harvest_forms.tree_of(repository, last)
        if last != committed:
            head = self._commit(tree, head, f"What {name} left uncommitted")
        self._saved = Saved(
            self._describe(start, head),
            others=commits.others,
            began_on=self._began.git.text("HEAD").partition("ref: refs/heads/")[2][:200],
            start=None if self.base else start,
            prefix="" if self.base else target.prefix,
            content=(commits.head, tree, *sorted(commits.others.values())),
        )

    def _commit(self, tree: str, parent: str, subject: str) -> str:
        author = self._sandbox.git
        words = ["-c", f"user.name={author.name}", "-c", f"user.email={author.email}", "commit-tree", "-m", subject]
        if not (commit := self._repository.run([*words, *(["-p", parent] if parent else []), tree]).decode().strip()):
            raise KeylessError("git made no commit.")
        return commit

    def _describe(self, start: str, head: str) -> record.Result:
        run = self._repository.run
        log = run(["log", "-z", f"-{_MOST_LISTED}", "--reverse", "--format=%H %<(200,trunc)%s", head, f"^{start}"])
        entries = (entry.partition(" ") for entry in log.decode("utf-8", "replace").split("\0") if entry)
        comparing = ["diff-tree", "-r", "-z", "--no-renames", start, head]
        words = os.fsdecode(run([*comparing, "--name-status"])).split("\0")[: 2 * _MOST_LISTED]
        counts = re.findall(rb"(?:\A|\0)(\d+)\t(\d+)\t", run([*comparing, "--numstat"]))
        return record.Result(
            base=self.base or None,
            head=None if head == start and not self.base else head,
            commits=tuple(record.Commit(commit, subject.rstrip()[:200]) for commit, _space, subject in entries),
            files={path: _WORDS.get(letter, "changed") for letter, path in zip(words[::2], words[1::2])},
            insertions=sum(int(added) for added, _removed in counts),
            deletions=sum(int(removed) for _added, removed in counts),
        )

    def store(self) -> Saved:
        """Writes the parts, and returns what is to be noted about them."""
        saved, remarks = self._saved, self.remarks
        tips = [tip for tip in (saved.result.head, *saved.others.values()) if tip and tip != self.base]
        if tips:
            wanted = between(self.base, filter(None, (*tips, saved.start)))
            objects = self._repository.run(["rev-list", "--objects", "--no-object-names", "--stdin"], wanted)
            self._look_for_secrets(objects)
            saved = replace(saved, pack=self._store_pack(wanted), large_files=self._store_large_files(objects))
        result = replace(saved.result, unsaved=remarks.unsaved.lines())
        return replace(saved, result=result, notes=remarks.notes.lines(), cautions=remarks.cautions.lines())

    def _store_pack(self, wanted: Sequence[bytes]) -> str:
        with tempfile.TemporaryFile(buffering=0) as pack:
            self._repository.run(["pack-objects", "--revs", "--quiet", "--stdout"], wanted, pack)
            size = pack.tell()
            pack.seek(0)
            # Nothing counts as saved that a fetch would refuse.
            part = self._repository.run(["index-pack", "--stdin", "--strict"], pack.fileno()).split()[1].decode()
            pack.seek(0)
            harvest_store.put(self._sandbox.name, f"{part}.pack", size, iter(lambda: pack.read(_CHUNK), b""))
        return f"{part}.pack"

    def _store_large_files(self, objects: bytes) -> tuple[str, ...]:
        run, top = self._repository.run, self._now.top
        sizes = run(["cat-file", "--batch-check=%(objectname) %(objecttype) %(objectsize)"], [objects]).decode()
        small = re.findall(r"(?m)^(\w+) blob 1[0-9][0-9]$", sizes)
        stored, room = [], harvest_store.LARGEST
        pointers = set(LFS_POINTER.findall(run(["cat-file", "--batch"], lines(small))))
        for digest, size in sorted((digest.decode(), int(size)) for digest, size in pointers):
            path = self._large.get(digest, f"{self._now.git.path}/lfs/objects/{digest[:2]}/{digest[2:4]}/{digest}")
            if harvest_forms.status_of(top, path) is None:
                self.remarks.notes.name("the copy had only pointers to these files of Git LFS", [digest[:12]])
                continue
            try:
                if size > room:
                    raise KeylessError("It is too large.")
                harvest_store.put(self._sandbox.name, digest, size, _checked(top, path, size, digest))
            except KeylessError:
                self.remarks.unsaved.name("these files of Git LFS are too large or damaged", [path])
            else:
                stored.append(digest)
                room -= size
        return tuple(stored)

    def _look_for_secrets(self, objects: bytes) -> None:
        if values := searchable(self._sandbox.secrets):
            try:
                self.remarks.cautions.name("the commits hold these secrets", self._found(objects, values))
            except KeylessError:
                self.remarks.cautions.say("the commits are too large to search for the sandbox's secrets")

    def _found(self, objects: bytes, values: Mapping[str, bytes]) -> set[str]:
        found, window, overlap = set(), b"", max(map(len, values.values()))
        with tempfile.TemporaryFile(buffering=0) as contents:
            self._repository.run(["cat-file", "--batch"], [objects], contents)
            contents.seek(0)
            while chunk := contents.read(_CHUNK):
                window = window[-overlap:] + chunk
                found |= {name for name, value in values.items() if value in window}
        return found


def _checked(top: Path, path: str, size: int, expected: str) -> Iterator[bytes]:
    digest = hashlib.sha256()
    for chunk in chunks(top, path, size):
        digest.update(chunk)
        yield chunk
    if digest.hexdigest() != expected:
        raise trees.Moving(path)
