"""The gate's loopback ports. On a workstation, the port is how the gate knows its caller."""

from __future__ import annotations

from collections.abc import Iterable, Mapping

from .._model.rules import PORT_SPAN

DEFAULT_BASE_PORT = 21000
_SLOTS = PORT_SPAN // 2 - 1


def pair(base_port: int, slot: int = 1) -> tuple[int, int]:
    """The egress port and the model port. All jails share the first slot, and the gate tells them apart by address."""
    return base_port + 2 * slot, base_port + 2 * slot + 1


def assign_slots(names: Iterable[str], held: Mapping[str, int], last: int) -> tuple[dict[str, int], int]:
    """Each name's slot, and the slot given out last.

    Slots go round in turn, so a removed sandbox's leftover process does not find a newcomer on its port.
    """
    slots: dict[str, int] = {}
    taken = set(held.values())
    for name in names:
        if name not in held:
            last = next(slot for step in range(_SLOTS) if (slot := (last + step) % _SLOTS + 1) not in taken)
            taken.add(last)
        slots[name] = held.get(name, last)
    return slots, last
