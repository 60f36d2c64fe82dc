"""For keyless_budget.py: the line in which a key's calls wait for their turn.

A key's calls join a line, each with a ceiling on its cost, and leave it once they are charged. A call starts when the
key's spend and the ceilings ahead of it come to less than the budget. So only the last call to start can pass the
budget, and a ceiling that is too high makes others wait but never refuses them.
"""

from __future__ import annotations

import asyncio
import contextlib
import logging
import time
import uuid
from collections.abc import Awaitable, Callable, Collection, Coroutine, Mapping
from contextvars import ContextVar
from typing import Any

# Node's HTTP client, and Codex, give up on a server that is silent for five minutes.
WAIT_SECONDS = 240
# LiteLLM charges a call in the background, after its answer.
CHARGE_SECONDS = 60
# A proxy that dies leaves its calls in a shared line for this long.
LEASE_SECONDS = 30

MoneyLeft = Callable[[], Awaitable[float]]

_log = logging.getLogger("LiteLLM Proxy")
_tasks: set[asyncio.Task[None]] = set()

# ARGV is a call, its ceiling and its lease. The script joins the line or renews the lease, and sums what is ahead.
_JOIN = """
local now = tonumber(redis.call('TIME')[1])
local entry = redis.call('HGET', KEYS[1], ARGV[1])
local place = tonumber(entry and string.match(entry, '%S+') or redis.call('HINCRBY', KEYS[1], 'last', 1))
redis.call('HSET', KEYS[1], ARGV[1], place .. ' ' .. ARGV[2] .. ' ' .. (now + ARGV[3]))
redis.call('EXPIRE', KEYS[1], ARGV[3])
local entries, ahead = redis.call('HGETALL', KEYS[1]), 0
for index = 1, #entries, 2 do
  local other, ceiling, lease = string.match(entries[index + 1], '(%S+) (%S+) (%S+)')
  if other and tonumber(lease) < now then redis.call('HDEL', KEYS[1], entries[index])
  elseif other and tonumber(other) < place then ahead = ahead + tonumber(ceiling) end
end
return tostring(ahead)
"""
_LEAVE = "return redis.call('HDEL', KEYS[1], ARGV[1])"


class Call:
    """One request on a route where a model writes."""

    def __init__(self, limits: Collection[str]) -> None:
        self.id, self.limits = uuid.uuid4().hex, limits
        # Known after authentication, unless the model is free.
        self.request: Any = None
        self.body: Mapping[str, Any] = {}
        self.is_started = self.is_answering = self.ends_in_error = self.is_being_charged = False
        # The arguments that LiteLLM gives its hooks.
        self.hooked: dict[str, Any] = {}
        # LiteLLM's record of it, and the provider's own words.
        self.record: Any = None
        self.providers_answer: Any = None
        self.answered, self.charged = asyncio.Event(), asyncio.Event()


current_call: ContextVar[Call | None] = ContextVar("keyless_call", default=None)


class Lines:
    """Each key's calls, in the order of their coming. They are also kept in Redis, if proxies share one."""

    def __init__(self, redis: Callable[[], Any]) -> None:
        self._redis = redis
        self._lines: dict[str, dict[Call, float]] = {}
        self._moved: dict[str, asyncio.Event] = {}

    async def join(self, key: str, call: Call, dollars: float) -> float:
        """The ceilings ahead of this call. Joining again keeps its place."""
        line = self._lines.setdefault(key, {})
        line[call] = dollars
        shared = await self._ask_redis(_JOIN, key, call.id, min(dollars, 1e12), LEASE_SECONDS)
        if shared is None:
            return sum(list(line.values())[: list(line).index(call)])
        # Redis may hear of calls in another order. If both orders counted, two calls could wait for each other.
        return max(float(shared), sum(ceiling for each, ceiling in line.items() if each.is_started))

    async def leave(self, key: str, call: Call) -> None:
        await self._ask_redis(_LEAVE, key, call.id)
        del self._lines[key][call]
        if not self._lines[key]:
            del self._lines[key]
        self._moved.pop(key, asyncio.Event()).set()

    async def wait(self, key: str) -> None:
        """Until a call leaves here, or it is time to look for other changes."""
        with contextlib.suppress(asyncio.TimeoutError):
            await asyncio.wait_for(self._moved.setdefault(key, asyncio.Event()).wait(), 0.5)

    async def _ask_redis(self, script: str, key: str, *arguments: object) -> Any:
        redis = self._redis()
        try:
            return redis and await redis.async_register_script(script)(keys=[f"keyless:line:{key}"], args=arguments)
        except Exception as error:
            # LiteLLM too goes on counting by itself.
            _log.warning("keyless_budget: Redis failed, so only this proxy's calls are counted: %s", error)
            return None


def in_background(work: Coroutine[Any, Any, None]) -> asyncio.Task[None]:
    task = asyncio.create_task(work)
    _tasks.add(task)
    task.add_done_callback(_tasks.discard)
    return task


async def keep_place(lines: Lines, call: Call, key: str, dollars: float) -> None:
    """Stay in the line until the call is over, and its cost is in the key's spend."""

    async def is_over() -> None:
        await call.answered.wait()
        with contextlib.suppress(asyncio.TimeoutError):
            await asyncio.wait_for(call.charged.wait(), CHARGE_SECONDS if call.is_started else 0)

    over = in_background(is_over())
    while not (await asyncio.wait([over], timeout=LEASE_SECONDS / 3))[0]:
        await lines.join(key, call, dollars)
    await lines.leave(key, call)


async def take_turn(
    lines: Lines, call: Call, key: str, dollars: float, money_left: MoneyLeft, cap: tuple[str, MoneyLeft] | None = None
) -> bool:
    """Whether the call's turn came in time. `money_left` raises once the call has no more reason to wait.

    `cap` is the line of one caller of the key, with its money. It comes first, so who waits there holds up no other.
    """
    deadline = time.monotonic() + WAIT_SECONDS
    for line, left in (*([cap] if cap else []), (key, money_left)):
        in_background(keep_place(lines, call, line, dollars))
        # In this order, a call that is charged in between counts twice. In the other, it would not count at all.
        while await lines.join(line, call, dollars) >= await left():
            if time.monotonic() > deadline:
                return False
            await lines.wait(line)
    call.is_started = True
    return True
