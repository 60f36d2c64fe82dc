"""Put the wanted settings among the user's own, and take back those that are no longer wanted. Pure."""

from __future__ import annotations

import copy
from dataclasses import dataclass, field
from typing import Any

from ..._base.errors import KeylessError
from .wanted import Wanted

MISSING = object()


@dataclass
class Ledger:
    """What earlier runs did to a settings file, by dotted key."""

    values: dict[str, dict[str, Any]] = field(default_factory=dict)  # what was "set", and what it "was", if anything
    items: dict[str, list[Any]] = field(default_factory=dict)
    containers: list[str] = field(default_factory=list)
    made_file: bool = False

    def joined(self, other: Ledger) -> Ledger:
        """A ledger that is right for the file both before and after a change, in case the run is cut short."""
        keys = dict.fromkeys([*self.items, *other.items])
        return Ledger(
            {**self.values, **other.values},
            {key: _unique([*self.items.get(key, []), *other.items.get(key, [])]) for key in keys},
            _unique([*self.containers, *other.containers]),
            self.made_file or other.made_file,
        )


def lookup(settings: dict[str, Any], key: str) -> Any:
    node: Any = settings
    for name in key.split("."):
        node = node.get(name, MISSING) if isinstance(node, dict) else MISSING
    return node


def merge(settings: dict[str, Any], ledger: Ledger, wanted: Wanted) -> tuple[dict[str, Any], Ledger]:
    settings = copy.deepcopy(settings)
    _take_back(settings, ledger, wanted)
    new = Ledger(containers=list(ledger.containers), made_file=ledger.made_file)
    for key, value in wanted.values.items():
        section, _dot, name = key.rpartition(".")
        holder = _container(settings, section, dict, new)
        if not _same(holder.get(name, MISSING), value):
            new.values[key] = {"set": value, **({"was": holder[name]} if name in holder else {})}
            holder[name] = value
        elif key in ledger.values:
            new.values[key] = ledger.values[key]
    for key, items in wanted.items.items():
        present = _container(settings, key, list, new)
        ours = [item for item in items if item not in present or item in ledger.items.get(key, [])]
        present.extend([item for item in items if item not in present])
        if ours:
            new.items[key] = sorted(ours, key=repr)
    for key in sorted(new.containers, reverse=True):
        if lookup(settings, key) in ({}, []):
            _delete(settings, key)
    new.containers = sorted({key for key in new.containers if lookup(settings, key) is not MISSING})
    return settings, new


def _take_back(settings: dict[str, Any], ledger: Ledger, wanted: Wanted) -> None:
    for key, record in ledger.values.items():
        # A value that the user has changed since is theirs.
        if key not in wanted.values and _same(lookup(settings, key), record["set"]):
            if "was" in record:
                section, _dot, name = key.rpartition(".")
                lookup(settings, section)[name] = record["was"]
            else:
                _delete(settings, key)
    for key, items in ledger.items.items():
        present = lookup(settings, key)
        for item in items:
            if isinstance(present, list) and item in present and item not in wanted.items.get(key, []):
                present.remove(item)


def _container(settings: dict[str, Any], key: str, kind: type, ledger: Ledger) -> Any:
    section, _dot, name = key.rpartition(".")
    holder = _container(settings, section, dict, ledger) if section else settings
    if name not in holder:
        holder[name] = kind()
        ledger.containers.append(key)
    if not isinstance(holder[name], kind):
        raise KeylessError(f"`{key}` is not a JSON {'object' if kind is dict else 'array'}")
    return holder[name]


def _delete(settings: dict[str, Any], key: str) -> None:
    section, _dot, name = key.rpartition(".")
    del (lookup(settings, section) if section else settings)[name]


def _same(one: object, other: object) -> bool:
    """In Python 1 equals True, and to Claude Code it does not."""
    return type(one) is type(other) and one == other


def _unique(items: list[Any]) -> list[Any]:
    return [item for index, item in enumerate(items) if item not in items[:index]]
