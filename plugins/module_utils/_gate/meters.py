"""What a copy has spent. Its key is its template's, so the collection's own proxy counts it on a meter."""

from __future__ import annotations

from typing import NamedTuple

from .._base.errors import KeylessError
from .._model.host import Upstream
from . import spend

ROUTE = "/keyless/meter"
#: No copy has this one. It reads as nothing spent.
UNUSED = "0" * 32
# Another LiteLLM lacks the route, or takes the meter's name for a wrong key.
_WITHOUT_METERS = (401, 403, 404, 405)


class Totals(NamedTuple):
    #: In dollars.
    cost: float
    input_tokens: int
    output_tokens: int
    calls: int
    #: Calls that the proxy may yet charge for.
    pending: int = 0


def read(upstream: Upstream, meter: str, since: float = 0) -> Totals | None:
    """Of the calls that began since then. None if this proxy keeps no meters."""
    reply = spend.ask(upstream, meter, f"{ROUTE}?since={since:.3f}")
    if reply.status in _WITHOUT_METERS:
        return None
    try:
        told = reply.json() or {}
        return Totals(float(told["cost"]), *(int(told[name]) for name in Totals._fields[1:]))
    except (ValueError, KeyError, TypeError):
        raise KeylessError(f"The proxy does not tell what a copy has spent (HTTP {reply.status}).") from None
