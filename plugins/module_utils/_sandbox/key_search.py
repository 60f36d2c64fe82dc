"""Look for keys in what a sandbox can read. The text comes out to the host, so nothing about a key goes in."""

from __future__ import annotations

import json
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

from .._base import files
from .._base.errors import KeylessError
from .._gate import declared_keys
from .._gate import store as gate_store
from .._model import fingerprints
from .._model.fingerprints import Fingerprint
from .._proxy import layout

# Shapes that only real keys of Anthropic and OpenAI have, after a text that is quicker to find.
# Gemini's is not here: web pages publish keys of that shape for Maps and Firebase.
_SHAPES = {
    b"sk-ant-": re.compile(rb"sk-ant-(api|oat|admin)[0-9]{2}-[\w-]{90,300}AA"),
    b"T3BlbkFJ": re.compile(rb"sk-[\w-]{20,300}T3BlbkFJ[\w-]{20}"),
}
_LONGEST_SHAPE = 400


@dataclass(frozen=True)
class Keys:
    known: Sequence[str]
    remote: Sequence[Fingerprint] = ()
    # Why some cannot be searched for.
    left_out: Sequence[str] = ()

    def __len__(self) -> int:
        return len(self.known) + len(self.remote)

    @cached_property
    def longest(self) -> int:
        return max([_LONGEST_SHAPE, *(len(key.encode()) for key in self.known), *(one.length for one in self.remote)])

    @cached_property
    def _by_start(self) -> Mapping[bytes, list[bytes]]:
        """All the sandboxes' keys begin alike, so most files need one search for them."""
        groups: dict[bytes, list[bytes]] = {}
        for key in map(str.encode, self.known):
            groups.setdefault(key[:3], []).append(key)
        return groups

    def are_in(self, text: bytes) -> bool:
        return (
            any(key in text for start, keys in self._by_start.items() if start in text for key in keys)
            or any(sign in text and shape.search(text) for sign, shape in _SHAPES.items())
            or any(one in self.remote for one in fingerprints.found_in(text, {one.length for one in self.remote}))
        )


class Search:
    """Of files that arrive in pieces."""

    def __init__(self, keys: Keys) -> None:
        self.keys = keys
        self.found: set[str] = set()
        self._path, self._end = "", b""

    def read(self, path: str, piece: bytes) -> None:
        text = self._end + piece if path == self._path else piece
        if path not in self.found and self.keys.are_in(text):
            self.found.add(path)
        self._path, self._end = path, text[-self.keys.longest :]


def of_this_host() -> Keys:
    variables = json.loads(files.read_text(layout.ENVIRONMENT) or "{}")
    keys = [
        *map(gate_store.load_key, gate_store.names_with_keys()),
        *map(files.read_text, (layout.MASTER_KEY, layout.SALT_KEY)),
        *(value for name, value in variables.items() if name.startswith("KEYLESS_MODEL_")),
    ]
    real = {key.strip() for key in keys if key and not fingerprints.is_placeholder(key.strip())}
    known = sorted(filter(fingerprints.stands_out, real))
    short = len(real) - len(known)
    left_out = [f"{short} of the proxy's keys cannot be told from ordinary text, being so short"] if short else []
    try:
        remote = declared_keys.load().remote
    except KeylessError:
        return Keys(known, (), [*left_out, "keys on the proxy's host are not known here until site.yml has run"])
    if remote.unknown:
        left_out.append(f"a key is too short for a digest, or not in the inventory: {', '.join(remote.unknown)}")
    return Keys(known, remote.fingerprints, left_out)
