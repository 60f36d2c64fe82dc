"""The meter's rules, over a table in memory. tests/integration/test_task_budget.py has the real LiteLLM."""

import asyncio
import json
from types import SimpleNamespace

import pytest
from ansible_collections.keyless.sandbox.plugins.module_utils._gate import meters
from ansible_collections.keyless.sandbox.plugins.module_utils._model import rules
from hypothesis import given, settings
from hypothesis import strategies as st

from roles.keyless_proxy.files.litellm import keyless_line as line
from roles.keyless_proxy.files.litellm import keyless_meter as metering

ONE, OTHER = "1" * 32, "2" * 32


class Table:
    def __init__(self):
        self.rows, self.queries, self.is_down = {}, 0, False

    async def save(self, rows):
        await asyncio.sleep(0)
        if self.is_down:
            raise OSError("It is down.")
        self.rows.update({row["id"]: row for row in rows})
        await asyncio.sleep(0)

    async def sums(self, meter, since, without):
        self.queries += 1
        await asyncio.sleep(0)
        rows = [
            {**row, "calls": 1}
            for row in self.rows.values()
            if row["meter"] == meter and row["began"] >= since and row["id"] not in without
        ]
        await asyncio.sleep(0)
        return {name: sum(row[name] for row in rows) for name in metering._FIGURES}


class Proxy:
    """It charges each call a dollar."""

    def __init__(self):
        self.table, self.seen = Table(), []
        self.app = metering.Metering(self.litellm, self.table)

    async def litellm(self, scope, _receive, send):
        self.seen.append(scope)
        await metering.note({"spend": 1, "prompt_tokens": 10, "completion_tokens": 2})
        await metering._answer(send, 200, {})

    async def ask(self, path, headers, query=""):
        sent = []
        encoded = [(name.lower().encode(), value.encode()) for name, value in headers.items()]
        scope = {"type": "http", "path": path, "headers": encoded, "query_string": query.encode()}
        await self.app(scope, None, lambda message: asyncio.sleep(0, sent.append(message)))
        await asyncio.sleep(0)
        return SimpleNamespace(status=sent[0]["status"], json=json.loads(sent[1]["body"]))

    def call(self, meter, at=100):
        """With the headers that the gate adds."""
        lines = rules.Models("sk-key", meter).squid_lines(rules.Caller("egress", "model"))
        added = {each.split()[1]: each.split('"')[1] for each in lines if each.startswith("request_header_add")}
        return self.ask("/v1/messages", {**added, "x-litellm-call-id": f"{at}.000-7"})

    def read(self, name, query=""):
        return self.ask(meters.ROUTE, {"authorization": f"Bearer {name}"}, query)


def test_each_meter_has_its_own_calls_since_a_time():
    async def readings():
        proxy = Proxy()
        for meter, at in ((ONE, 100), (ONE, 200), (OTHER, 200)):
            await proxy.call(rules.Meter(meter), at)
        await proxy.call(None)
        asked = ((ONE, ""), (ONE, "since=150.5"), (OTHER, "since=nan"), (meters.UNUSED, ""))
        assert ONE not in json.dumps(proxy.table.rows)
        return [meters.Totals(**(await proxy.read(*each)).json) for each in asked]

    assert asyncio.run(readings()) == [(2, 20, 4, 2, 0), (1, 10, 2, 1, 0), (1, 10, 2, 1, 0), (0, 0, 0, 0, 0)]


@pytest.mark.parametrize("cap", [None, 0, 0.15, 1e-7, 5, 1e20])
def test_litellm_gets_the_key_and_the_hooks_the_cap(cap):
    async def scope():
        proxy = Proxy()
        await proxy.call(rules.Meter(ONE, cap))
        return proxy.seen[0]

    seen = asyncio.run(scope())
    assert dict(seen["headers"]) == {b"authorization": b"Bearer sk-key", b"x-litellm-call-id": b"100.000-7"}
    assert getattr(seen.get("keyless_cap"), "cap", None) == cap


@pytest.mark.parametrize(("cap", "has_login"), [(None, True), (0, False), (1, False)])
def test_a_proxy_without_meters_gets_no_key_for_a_capped_copy(cap, has_login):
    rule = rules.Models("sk-key", rules.Meter(ONE, cap))
    assert any("Authorization" in each for each in rule.squid_lines(rules.Caller("egress", "model"))) == has_login
    assert (set(rule.secrets()), ONE in repr(rule)) == ({"sk-key", ONE}, False)


@pytest.mark.parametrize("cap", [float("nan"), float("inf"), -1])
def test_a_cap_that_is_no_amount_refuses_the_call(cap):
    async def outcome():
        proxy = Proxy()
        return (await proxy.call(rules.Meter(ONE, cap))).status, proxy.seen

    assert asyncio.run(outcome()) == (400, [])


def test_only_a_meters_name_reads_it():
    async def statuses():
        return [(await Proxy().read(name)).status for name in ("", "sk-key", ONE[1:], ONE)]

    assert asyncio.run(statuses()) == [401, 401, 401, 200]


def test_a_charge_counts_once_before_and_after_the_database_takes_it(monkeypatch):
    async def costs():
        table = Table()
        meter, table.is_down = metering.Meter(table, "m"), True
        await meter.charge(1, 0.5, 1, 1)
        found, table.is_down = {await meter.spent()}, False
        while meter._unsaved:
            found.add(await meter.spent())
        return found, await metering.Meter(table, "m").spent()

    monkeypatch.setattr(metering, "SAVE_SECONDS", 0)
    assert asyncio.run(costs()) == ({0.5}, 0.5)


class Database:
    """Like PostgreSQL, it asks for the right to create a table even if that exists."""

    def __init__(self, has_table, may_create):
        self.has_table, self.may_create = has_table, may_create

    async def execute_raw(self, statement, *_values):
        if statement == metering._CREATE and not self.may_create:
            raise PermissionError("permission denied for schema public")
        self.has_table |= statement == metering._CREATE
        if not self.has_table:
            raise LookupError("relation does not exist")

    async def query_raw(self, statement, *values):
        await self.execute_raw(statement, *values)
        return [{"cost": 1}]


async def use(table):
    await table.save([])
    return await table.sums("m", 0, [])


def test_only_a_missing_table_takes_the_right_to_create_one():
    assert asyncio.run(use(metering.Table(lambda: Database(has_table=True, may_create=False)))) == {"cost": 1}
    with pytest.raises(PermissionError):
        asyncio.run(use(metering.Table(lambda: Database(has_table=False, may_create=False))))


def test_the_table_is_made_again_once_an_older_backup_is_restored():
    database = Database(has_table=False, may_create=True)
    table = metering.Table(lambda: database)
    for _round in range(2):
        assert asyncio.run(use(table)) == {"cost": 1}
        database.has_table = False


def test_waiting_calls_share_their_queries():
    async def queries():
        table = Table()
        meter = metering.Meter(table, "m")
        await asyncio.gather(*(meter.spent() for _ in range(100)))
        return table.queries

    assert asyncio.run(queries()) == 2


async def spend_together(calls, caps, budget):
    """Each call is a caller, a ceiling, the share of it that the call costs, and its turns of the loop."""
    lines, table = line.Lines(lambda: None), Table()
    own = [metering.Meter(table, str(number)) for number in range(len(caps))]
    bills, charges, refused = [[] for _ in caps], [], set()

    async def left(limit, spent):
        if (money := limit - await spent) <= 0:
            raise OverflowError
        return money

    async def make(caller, ceiling, share, turns):
        call, cap = line.Call(()), (own[caller].id, lambda: left(caps[caller], own[caller].spent()))
        try:
            await line.take_turn(lines, call, "key", ceiling, lambda: left(budget, asyncio.sleep(0, sum(charges))), cap)
        except OverflowError:
            refused.add(caller)
            return
        finally:
            call.answered.set()
        bills[caller].append(ceiling * share)
        for _turn in range(turns):
            await asyncio.sleep(0)
        await own[caller].charge(0, ceiling * share, 0, 0)
        charges.append(ceiling * share)
        call.charged.set()

    await asyncio.gather(*(make(*each) for each in calls))
    return bills, refused


CALL = st.tuples(st.integers(0, 1), st.integers(1, 40), st.sampled_from([0.25, 0.5, 1]), st.integers(0, 9))


@settings(deadline=None, max_examples=30)
@given(st.lists(CALL, min_size=1, max_size=10), st.tuples(st.integers(1, 50), st.integers(1, 50)), st.integers(1, 100))
def test_only_a_last_call_passes_a_cap_or_the_budget_and_none_is_refused_before(calls, caps, budget):
    bills, refused = asyncio.run(spend_together(calls, caps, budget))
    everything = [cost for each in bills for cost in each]
    for paid, limit in (*zip(bills, caps, strict=True), (everything, budget)):
        assert sum(paid) - max(paid, default=0) < limit
    assert all(sum(bills[caller]) >= caps[caller] or sum(everything) >= budget for caller in refused)
