"""A LiteLLM hook that counts apart what each of a key's callers spends. Only the role's own proxy loads it.

The gate names a copy's meter in a header, as `METER`, or as `METER CAP KEY`. In that form the call has no other
credential, so a proxy that would ignore the cap refuses it. keyless_budget.py holds the calls to the cap.

A meter's name is a secret of the gate's host, and is all that it takes to read it. So that still works once the key is
blocked, spent or replaced.
"""

from __future__ import annotations

import asyncio
import contextlib
import functools
import hashlib
import json
import logging
import math
import os
import re
import sys
import time
import uuid
from collections.abc import Awaitable, Callable, Mapping
from contextvars import ContextVar
from typing import Any, NamedTuple
from urllib.parse import parse_qs
from weakref import WeakValueDictionary

# LiteLLM loads a hook by its path, and does not look beside it for what the hook imports.
if os.path.dirname(__file__) not in sys.path:
    sys.path.append(os.path.dirname(__file__))

from keyless_line import CHARGE_SECONDS, Call, current_call, in_background

HEADER, ROUTE = b"x-keyless-meter", "/keyless/meter"
# After this, a call goes on although its charge is only in memory. The database is then tried at the same interval.
SAVE_SECONDS = 5
# LiteLLM may never record a free call that was cut off.
FREE_CALL_SECONDS = 2

_STAMP = re.compile(rb"(?P<name>[0-9a-f]{32})(?: (?P<cap>[0-9]+(?:\.[0-9]+)?) (?P<key>[!-~]+))?")
_FIGURES = ("cost", "input_tokens", "output_tokens", "calls")
_CREATE = """
CREATE TABLE IF NOT EXISTS keyless_charges (
    meter text, id text, began float8 NOT NULL,
    cost float8 NOT NULL, input_tokens bigint NOT NULL, output_tokens bigint NOT NULL,
    PRIMARY KEY (meter, id)
)
"""
_SAVE = """
INSERT INTO keyless_charges SELECT * FROM json_populate_recordset(NULL::keyless_charges, $1::text::json)
ON CONFLICT DO NOTHING
"""
_SUM = """
SELECT coalesce(sum(cost), 0)::float8 AS cost, coalesce(sum(input_tokens), 0)::float8 AS input_tokens,
    coalesce(sum(output_tokens), 0)::float8 AS output_tokens, count(*)::float8 AS calls
FROM keyless_charges WHERE meter = $1 AND began >= $2::text::float8 AND id <> ALL (string_to_array($3, ','))
"""

_log = logging.getLogger("LiteLLM Proxy")


class Table:
    """LiteLLM's own records come seconds late, are lost with a killed proxy, and cannot be summed by caller."""

    def __init__(self, database: Callable[[], Any]) -> None:
        self._database, self._creating = database, asyncio.Lock()

    async def _run(self, statement: Callable[[], Awaitable[Any]]) -> Any:
        """Even IF NOT EXISTS takes the right to create tables, and a restored backup can lack this one."""
        with contextlib.suppress(Exception):
            return await statement()
        async with self._creating:
            await self._database().execute_raw(_CREATE)
        return await statement()

    async def save(self, rows: list[dict[str, Any]]) -> None:
        await self._run(lambda: self._database().execute_raw(_SAVE, json.dumps(rows)))

    async def sums(self, meter: str, since: float, without: list[str]) -> Mapping[str, float]:
        values = (meter, repr(since), ",".join(without))
        rows: list[dict[str, float]] = await self._run(lambda: self._database().query_raw(_SUM, *values))
        return rows[0]


class Meter:
    def __init__(self, table: Table, digest: str) -> None:
        self.id, self._table = digest, table
        #: Requests that may yet be charged.
        self.pending = 0
        self._unsaved: dict[str, dict[str, Any]] = {}
        self._saving: asyncio.Task[None] | None = None
        self._asking, self._askers, self._answered, self._spent = asyncio.Lock(), 0, 0, 0.0

    async def charge(self, began: float, cost: float, input_tokens: int, output_tokens: int) -> None:
        """It counts at once, and is in the database on return, unless that fails or is slow."""
        figures = {"cost": cost, "input_tokens": input_tokens, "output_tokens": output_tokens}
        name = uuid.uuid4().hex
        self._unsaved[name] = {"meter": self.id, "id": name, "began": began, **figures}
        if self._saving is None or self._saving.done():
            self._saving = in_background(self._save())
        await asyncio.wait([self._saving], timeout=SAVE_SECONDS)

    async def _save(self) -> None:
        while rows := list(self._unsaved.values()):
            try:
                await self._table.save(rows)
            except Exception as error:
                _log.warning("keyless_meter: the database took no charges, so they wait in memory: %s", error)
                await asyncio.sleep(SAVE_SECONDS)
            else:
                for row in rows:
                    del self._unsaved[row["id"]]

    async def read(self, since: float = 0.0) -> dict[str, float]:
        # Taken first: what is charged or saved during the query then counts once, and is still called pending.
        pending, unsaved = self.pending, [row for row in self._unsaved.values() if row["began"] >= since]
        sums = await self._table.sums(self.id, since, [row["id"] for row in unsaved])
        parts = [sums, *({**row, "calls": 1} for row in unsaved)]
        return {"pending": pending, **{name: round(sum(part[name] for part in parts), 12) for name in _FIGURES}}

    async def spent(self) -> float:
        """However many calls wait, one query runs at a time. It serves all that asked before it began."""
        self._askers += 1
        mine = self._askers
        async with self._asking:
            if self._answered < mine:
                askers = self._askers
                self._spent, self._answered = (await self.read())["cost"], askers
            return self._spent


class Stamp(NamedTuple):
    """What the gate says of one request."""

    meter: Meter
    cap: float | None
    #: By the gate's clock, with which its host asks.
    began: float


_stamp: ContextVar[Stamp | None] = ContextVar("keyless_meter", default=None)


async def _answer(send: Any, status: int, document: Mapping[str, Any]) -> None:
    body = json.dumps(document).encode()
    headers = [(b"content-type", b"application/json"), (b"content-length", b"%d" % len(body))]
    await send({"type": "http.response.start", "status": status, "headers": headers})
    await send({"type": "http.response.body", "body": body})


async def _refuse(send: Any, status: int, message: str) -> None:
    await _answer(send, status, {"error": {"type": "keyless_meter", "message": message, "code": status}})


def _seconds(text: str | bytes, default: float) -> float:
    with contextlib.suppress(ValueError):
        if math.isfinite(number := float(text)):
            return number
    return default


class Metering:
    def __init__(self, app: Any, table: Table) -> None:
        self.app, self._table = app, table
        self._meters: WeakValueDictionary[str, Meter] = WeakValueDictionary()

    def _meter(self, name: bytes) -> Meter:
        digest = hashlib.sha256(name).hexdigest()
        return self._meters.setdefault(digest, Meter(self._table, digest))

    async def __call__(self, scope: dict[str, Any], receive: Any, send: Any) -> None:
        _stamp.set(None)
        headers = dict(scope["headers"]) if scope["type"] == "http" else {}
        if scope["type"] == "http" and scope["path"] == ROUTE:
            await self._report(headers.get(b"authorization", b"").removeprefix(b"Bearer "), scope, send)
        elif HEADER not in headers:
            await self.app(scope, receive, send)
        elif said := _STAMP.fullmatch(headers[HEADER]):
            began = _seconds(headers.get(b"x-litellm-call-id", b"").partition(b"-")[0], time.time())
            stamp = Stamp(self._meter(said["name"]), float(said["cap"]) if said["cap"] else None, began)
            # LiteLLM keeps a request's headers in some of its records.
            scope["headers"] = [each for each in scope["headers"] if each[0] != HEADER]
            if said["key"]:
                scope["headers"].append((b"authorization", b"Bearer " + said["key"]))
                # For keyless_budget.py and keyless_guard.py.
                scope["keyless_cap"] = stamp
            await self._pass_on(stamp, scope, receive, send)
        else:
            await _refuse(send, 400, "The proxy cannot read this call's meter. Run site.yml on all hosts.")

    async def _pass_on(self, stamp: Stamp, scope: dict[str, Any], receive: Any, send: Any) -> None:
        async def settle(call: Call | None) -> None:
            if call and (call.is_started or call.is_answering):
                seconds = CHARGE_SECONDS if call.is_started else FREE_CALL_SECONDS
                with contextlib.suppress(asyncio.TimeoutError):
                    await asyncio.wait_for(call.charged.wait(), seconds)
            stamp.meter.pending -= 1

        _stamp.set(stamp)
        current_call.set(None)
        stamp.meter.pending += 1
        try:
            await self.app(scope, receive, send)
        finally:
            in_background(settle(current_call.get()))

    async def _report(self, name: bytes, scope: Mapping[str, Any], send: Any) -> None:
        if not re.fullmatch(rb"[0-9a-f]{32}", name):
            await _refuse(send, 401, "Give a meter's name as the bearer token.")
            return
        since = parse_qs(scope["query_string"].decode("latin-1")).get("since", [""])[0]
        try:
            reading = await self._meter(name).read(_seconds(since, 0.0))
        except Exception as error:
            _log.warning("keyless_meter: the database does not answer: %s", error)
            await _refuse(send, 503, "The proxy's database does not answer.")
        else:
            await _answer(send, 200, reading)


async def note(record: Mapping[str, Any]) -> None:
    """`record` is LiteLLM's, of the call in whose context this runs. No field of a request says whose that is."""
    stamp = _stamp.get()
    if stamp and (record.get("status") != "failure" or record["spend"]):
        if call := current_call.get():
            # A slow database must not make it look as if LiteLLM had forgotten the call, which is then charged again.
            call.is_being_charged = True
        tokens = (int(record.get(name) or 0) for name in ("prompt_tokens", "completion_tokens"))
        await stamp.meter.charge(stamp.began, float(record["spend"]), *tokens)


def _follow_records() -> None:
    """Each charge to a key passes here first, that of a failed call too."""
    from litellm.proxy.db.db_spend_update_writer import DBSpendUpdateWriter

    keep = DBSpendUpdateWriter._record_spend_log

    @functools.wraps(keep)
    async def keep_and_note(self: Any, payload: Mapping[str, Any], **arguments: Any) -> Any:
        await note(payload)
        return await keep(self, payload=payload, **arguments)

    DBSpendUpdateWriter._record_spend_log = keep_and_note


def __getattr__(name: str) -> Any:
    """LiteLLM asks for `meter`. Until then nothing of LiteLLM is imported, so the rules can be tested without it."""
    if name != "meter":
        raise AttributeError(name)
    from litellm.integrations.custom_logger import CustomLogger
    from litellm.proxy import proxy_server

    app = proxy_server.app
    # LiteLLM runs this file anew each time that it reads its configuration.
    if not hasattr(app.state, "keyless_meter"):
        _follow_records()
        table = Table(lambda: proxy_server.prisma_client.db)
        app.middleware_stack = Metering(app.middleware_stack or app.build_middleware_stack(), table)
        app.state.keyless_meter = CustomLogger()
    return app.state.keyless_meter
