"""What each model call took and cost. A stream's figures are known only after its end, and only to the proxy."""

from __future__ import annotations

import itertools
import time
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple
from urllib.parse import urlencode

from .._base.commands import wait_until
from .._base.errors import KeylessError
from . import spend, store, wanted
from .decisions import Decision

#: It gives the proxy's answer for a path.
Ask = Callable[[str], dict[str, Any]]

_HOUR = 3600
# The proxy's clock may be another host's, and a call can wait there for others to settle.
_MARGIN_SECONDS = 300
# The proxy stores its records every few seconds.
_SECONDS_TO_STORE = 12
# A record has some 13 kB, and the proxy serves no one else while it writes a page.
_PAGE = 100


class Charge(NamedTuple):
    model: str
    input_tokens: int
    output_tokens: int
    #: In dollars.
    cost: float


class Charges:
    """For calls that come in the order of their ends. It holds two hours of records at most."""

    def __init__(self, ask: Ask, warn: Callable[[str], None] | None, waits: bool = True) -> None:
        """Without `warn`, a proxy that cannot tell is an error. `waits` is for a call that has just ended."""
        self._ask, self._warn, self._waits, self._has_failed = ask, warn, waits, False
        self._hours: dict[int, tuple[float, dict[str, Charge]]] = {}

    def of(self, decision: Decision) -> Charge | None:
        """None if it was free of charge, or is unknown."""
        began = (decision.call or "").partition(".")[0]
        if not self._has_failed and decision.call and began.isdecimal() and may_be_charged(decision):
            try:
                return self._find(decision.call, int(began), decision)
            except KeylessError as error:
                if self._warn is None:
                    raise
                self._has_failed = True
                self._warn(f"Tokens and cost are unknown. {error}")
        return None

    def _find(self, call: str, began: int, decision: Decision) -> Charge | None:
        hour, stored_by = began // _HOUR, decision.time + _SECONDS_TO_STORE
        if hour not in self._hours:
            self._hours = dict(list(self._hours.items())[-1:])
            self._hours[hour] = time.time(), dict(self._records(hour))
        asked, known = self._hours[hour]

        def has_come() -> bool:
            known.update(self._records(hour, request_id=call))
            time.sleep(0 if call in known else 0.5)
            return call in known

        if self._waits and call not in known and asked < stored_by:
            wait_until(has_come, min(stored_by - time.time(), _SECONDS_TO_STORE) if decision.status == 200 else 0)
        return known.get(call)

    def _records(self, hour: int, **only: str) -> Iterator[tuple[str, Charge]]:
        ends = (hour * _HOUR - _MARGIN_SECONDS, (hour + 1) * _HOUR + _MARGIN_SECONDS)
        start, end = (time.strftime("%Y-%m-%d %H:%M:%S", time.gmtime(one)) for one in ends)
        query = {"start_date": start, "end_date": end, "sort_order": "asc", **only}
        for page in itertools.count(1):
            answer = self._ask("/spend/logs/v2?" + urlencode({**query, "page": page, "page_size": _PAGE}))
            try:
                rows = list(answer["data"])
                yield from [(row["litellm_call_id"], _charge(row)) for row in rows if _was_charged(row)]
            except (KeyError, TypeError, ValueError):
                raise KeylessError("The proxy's records of its calls are not those of a LiteLLM 1.114.") from None
            if len(rows) < _PAGE:
                return


def ask_as(name: str, path: str) -> dict[str, Any]:
    """With the key that pays for this sandbox."""
    gate = wanted.load()
    upstream, key = gate.upstream, store.load_key(gate.key_holder(name))
    if upstream is None or key is None:
        raise KeylessError(f"{name} has no key at a proxy any more.")
    reply = spend.ask(upstream, key, path, most_bytes=32 << 20)
    if reply.status != 200:
        raise KeylessError(f"The proxy does not give its records to the key of {name} (HTTP {reply.status}).")
    return reply.json() or {}


def is_inference(decision: Decision) -> bool:
    """Whether it asks a model to write."""
    is_model_call = decision.by == "proxy" or (decision.allowed and decision.target.startswith("/"))
    is_free = decision.action == "GET" or any(route in decision.target for route in ("/count_tokens", ":countTokens"))
    return is_model_call and not is_free


def may_be_charged(decision: Decision) -> bool:
    """A call that the client gave up before any answer has status 0, and one whose answer LiteLLM lost has 500."""
    return decision.allowed and decision.status in (0, 200, 500) and is_inference(decision)


def _was_charged(row: dict[str, Any]) -> bool:
    return row.get("status") != "failure" or bool(row["spend"])


def _charge(row: dict[str, Any]) -> Charge:
    model = str(row["model_group"] or row["model"])
    return Charge(model, int(row["prompt_tokens"]), int(row["completion_tokens"]), float(row["spend"]))
