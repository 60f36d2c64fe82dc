"""Which keys `keyless verify` can search for, and how a host recognises one that it must never hold."""

import hashlib
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import NamedTuple

# What the manuals of local model servers tell their users to write, and so what ordinary projects hold.
_PLACEHOLDER = re.compile(
    r"(sk-)?(none|empty|null|na|n/a|x+|ollama|local|lm-?studio|vllm|dummy|fake|test|any(thing)?|unused|placeholder"
    r"|1234|1+|token-abc123|(no|not)[-_ ]?(key[-_ ]?)?(needed|required|used)?)([-_ ]?(api[-_ ]?)?key)?",
    re.IGNORECASE,
)
# A shorter key could be guessed from its digest.
_LONG_WORD = re.compile(rb"[A-Za-z0-9_-]{32,}")


class Fingerprint(NamedTuple):
    """Of the longest word in a key."""

    length: int
    digest: str


@dataclass(frozen=True)
class RemoteKeys:
    """The keys of a proxy on another host."""

    fingerprints: tuple[Fingerprint, ...] = ()
    #: What the keys without one are for.
    unknown: tuple[str, ...] = ()


def is_placeholder(key: str) -> bool:
    return not key or bool(_PLACEHOLDER.fullmatch(key))


def stands_out(key: str) -> bool:
    """Whether a file would hold it only as a key."""
    return len(key) >= 16 or (len(key) >= 10 and not key.isalpha() and any(map(str.isdigit, key)) and not key.isdigit())


def _of(word: bytes) -> Fingerprint:
    # LiteLLM names a key by its plain SHA-256.
    return Fingerprint(len(word), hashlib.sha256(b"keyless fingerprint " + word).hexdigest())


def remote_keys(keys: Mapping[str, str], unseen: tuple[str, ...] = ()) -> RemoteKeys:
    """`keys` are by what each is for. `unseen` are those that the inventory does not hold."""
    words = {
        use: max(_LONG_WORD.findall(key.encode()), key=len, default=b"")
        for use, key in keys.items()
        if not is_placeholder(key)
    }
    too_short = (use for use, word in words.items() if not word)
    return RemoteKeys(tuple(sorted({_of(word) for word in words.values() if word})), (*unseen, *too_short))


def found_in(text: bytes, lengths: set[int]) -> Iterator[Fingerprint]:
    """Of each long word's start and end, since an escape such as \\n or %3D joins the word that follows it."""
    for word in set(_LONG_WORD.findall(text)) if lengths else ():
        ends = {part for size in lengths if size <= len(word) for part in (word[:size], word[-size:])}
        yield from map(_of, ends)
