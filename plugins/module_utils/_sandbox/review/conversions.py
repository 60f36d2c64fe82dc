"""Files that .gitattributes has git convert.

`git apply` converts a file to the form in which git stores it, patches that, and converts the result back. So the patch
must be between stored forms. Only git's built-in conversions are run here, never a filter.
"""

from __future__ import annotations

import hashlib
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from ..._base import trees
from ..._base.errors import KeylessError
from ..backend import Change
from . import git_state, scratch_git
from .checkout import Checkout, Tree, whole
from .merged import Merged

_ENCODING = "working-tree-encoding"
_LINE_ENDINGS = ("text", "eol", "crlf")
_POINTER = b"version https://git-lfs.github.com/spec/v1\n"
# git takes a file for binary if there is a NUL this near to its start.
_SNIFFED = 8000
Attributes = Mapping[str, str]


@dataclass
class Forms:
    #: What the patch holds in place of a file's bytes.
    old: dict[str, bytes] = field(default_factory=dict)
    new: dict[str, bytes] = field(default_factory=dict)
    #: Files whose CRLFs `git apply` keeps only if the patch shows them, which a rename does not.
    never_renamed: set[str] = field(default_factory=set)
    #: Why a patch cannot carry a file.
    unfit: dict[str, str] = field(default_factory=dict)


def forms(before: Merged, now: Path, changes: Sequence[Change], checkout: Checkout) -> Forms:
    files = [change for change in changes if change.type == "file"]
    paths, found = [change.path for change in files], Forms()
    # git reads the files under the snapshot's rules. It may write them under the old rules, the new ones or neither.
    old_rules, new_rules = (_attributes(tree, paths, checkout) for tree in (before.top_for, whole(now)))
    changed_rules = {change.path.rpartition("/")[0] for change in changes if _is_rules(change.path)}
    # If any of its repositories has met LFS, the operator's git has the filter.
    owners = map(git_state.Repositories(before.snapshot).at, git_state.directories_above(old_rules))
    uses_lfs = any(git and git.has_met_lfs for git in (checkout.common, *owners))
    defaults = {"text": "auto"} if checkout.common.autocrlf != "false" else {}
    with scratch_git.repository() as scratch:
        for change in files:
            path, rules = change.path, {**defaults, **old_rules.get(change.path, {})}
            is_encoded = _ENCODING in rules or _ENCODING in new_rules.get(path, {})
            if rules.get("filter", "lfs") != "lfs":
                found.unfit[path] = f"it is under the filter {rules['filter']!a}, which the host does not run."
            elif is_encoded and change.change != "removed" and changed_rules & git_state.directories_above([path]):
                found.unfit[path] = f"it has a {_ENCODING}, and .gitattributes changes in the same patch."
            elif rules:
                old = _content(before.top_for(path), path) if change.change != "added" else None
                new = _content(now, path) if change.change != "removed" else None
                try:
                    if "filter" in rules and uses_lfs:
                        # LFS writes what is no pointer as it is, so the new side needs no object on a server.
                        found.old.update({} if old is None else {path: _pointer(old)})
                    else:
                        _convert(path, old, new, rules, scratch, found)
                except KeylessError:
                    found.unfit[path] = f"git cannot read it in the {_ENCODING} that .gitattributes names."
    return found


def _is_rules(path: str) -> bool:
    return path.rpartition("/")[2] == ".gitattributes"


def _content(top: Path, path: str) -> bytes:
    with trees.open_file(top, path) as file:
        return file.read(os.fstat(file.fileno()).st_size)


def _attributes(tree: Tree, paths: Sequence[str], checkout: Checkout) -> dict[str, dict[str, str]]:
    """For each path that has any, those that ask for a conversion, or switch one of line endings off."""
    with scratch_git.repository() as scratch:
        checkout.copy_rules(".gitattributes", tree, paths, scratch, outer=True)
        scratch.put(".git/info/attributes", [checkout.common.read("info/attributes")])
        question = (os.fsencode(checkout.prefix + path) + b"\0" for path in paths)
        words = os.fsdecode(scratch.run(["check-attr", "--stdin", "-z", "--all"], question)).split("\0")
    found: dict[str, dict[str, str]] = {}
    for path, name, value in zip(words[::3], words[1::3], words[2::3]):
        has_value = name in ("filter", _ENCODING) and value not in ("", "set", "unset")
        if has_value or name in _LINE_ENDINGS or (name, value) == ("ident", "set"):
            found.setdefault(path.removeprefix(checkout.prefix), {})[name] = value
    return found


def _pointer(content: bytes) -> bytes:
    if not content or (content.startswith(_POINTER) and len(content) < 1024):
        return content
    return _POINTER + f"oid sha256:{hashlib.sha256(content).hexdigest()}\nsize {len(content)}\n".encode()


def _convert(
    path: str, old: bytes | None, new: bytes | None, rules: Attributes, scratch: scratch_git.Repository, found: Forms
) -> None:
    inner = {name: rules[name] for name in ("ident", _ENCODING) if name in rules}
    endings = {name: rules[name] for name in _LINE_ENDINGS if name in rules}
    for content, side in ((old, found.old), (new, found.new)):
        if content and (_ENCODING in inner or (inner and b"$Id" in content)):
            side[path] = _stored(content, inner, scratch)
    old, new = found.old.get(path, old), found.new.get(path, new)
    # A patch of lines keeps its CRLFs, and git then leaves the file's alone. A binary patch cannot ask for that.
    if old and b"\r\n" in old and endings and endings.get("text") != "unset":
        found.never_renamed.add(path)
        if any(b"\0" in (content or b"")[:_SNIFFED] for content in (old, new)):
            found.old[path] = _stored(old, endings, scratch)


def _stored(content: bytes, rules: Attributes, scratch: scratch_git.Repository) -> bytes:
    spellings = {"set": "{name}", "unset": "-{name}"}
    words = (spellings.get(value, "{name}={value}").format(name=name, value=value) for name, value in rules.items())
    scratch.put(".git/info/attributes", [os.fsencode(f"* {' '.join(words)}\n")])
    blob = scratch.run(["hash-object", "-w", "--stdin", "--path=file"], [content])
    return scratch.run(["cat-file", "blob", blob.decode().strip()])
