"""What the gate keeps on its host: who is on which port, and the keys."""

from __future__ import annotations

import json
import re
import secrets
from dataclasses import asdict, dataclass, field

from .._base import files, roots
from .._base.files import Entry
from .._model.egress import Rule
from . import ports

ACCOUNT = "keyless-gate"
CONFIG = roots.CONFIG / "gate"
STATE = roots.STATE / "gate"
LOGS = roots.LOGS / "gate"
KEYS = STATE / "keys"
DECISIONS = LOGS / "sandboxes"
# For shell completion, which runs without root.
NAMES = roots.CONFIG / "sandbox-names"
_ROSTER = STATE / "roster.json"
_FORMAT = 1


@dataclass(frozen=True)
class Caller:
    """A sandbox to which the gate is open."""

    name: str
    slot: int
    rules: list[Rule]
    has_models: bool
    # A jail's. On a workstation, the port tells who calls.
    address: str = ""
    # After `keyless stop`. It keeps its ports, and is refused everything.
    braked: bool = False


@dataclass(frozen=True)
class Roster:
    base_port: int = ports.DEFAULT_BASE_PORT
    last_slot: int = 0
    callers: dict[str, Caller] = field(default_factory=dict)
    # Where the proxy is, so that `keyless verify` can try to reach it.
    proxy: tuple[str, int] | None = None
    # Where jails find the gate. Empty on a workstation.
    address: str = ""

    def ports_of(self, name: str) -> tuple[int, int]:
        """The egress port and the model port."""
        if self.address:
            return ports.shared_ports(self.base_port)
        slot = self.callers[name].slot
        return ports.egress_port(self.base_port, slot), ports.model_port(self.base_port, slot)

    def entry(self) -> Entry:
        return Entry(_ROSTER, files.dump_state(asdict(self), _FORMAT), 0o600, secret=True)


def load_roster() -> Roster:
    state = files.load_state(_ROSTER, _FORMAT)
    if state is None:
        return Roster()
    callers = {
        name: Caller(**{**caller, "rules": [Rule(*rule) for rule in caller["rules"]]})
        for name, caller in state["callers"].items()
    }
    proxy = state["proxy"] and tuple(state["proxy"])
    return Roster(state["base_port"], state["last_slot"], callers, proxy, state.get("address", ""))


def new_secret() -> str:
    return "sk-" + secrets.token_hex(24)


def key_entry(name: str, alias: str, key: str) -> Entry:
    return Entry(KEYS / f"{name}.json", files.dump_state({"alias": alias, "key": key}, _FORMAT), 0o600, secret=True)


def load_key(name: str, alias: str | None = None) -> str | None:
    """None if the key is lost, damaged or made for another alias than this. A new one then takes its place."""
    try:
        stored = json.loads(files.read_text(KEYS / f"{name}.json") or "")
        intact = stored["format"] == _FORMAT and re.fullmatch(r"sk-[0-9a-f]{48}", stored["key"])
        return str(stored["key"]) if intact and alias in (None, stored["alias"]) else None
    except (ValueError, KeyError, TypeError):
        return None


def names_with_keys() -> list[str]:
    return sorted(path.stem for path in KEYS.glob("*.json"))
