"""A log through floods and rotations: what is kept, what is counted, and what a follower sees."""

import collections
import errno
import gzip
import os
import random
import time
import tracemalloc

import pytest
from ansible_collections.keyless.sandbox.plugins.module_utils._gate import decisions, queries, store
from ansible_collections.keyless.sandbox.plugins.module_utils._gate.journal import history, index, keeper, lines
from ansible_collections.keyless.sandbox.plugins.module_utils._gate.journal.layout import Log
from ansible_collections.keyless.sandbox.plugins.module_utils._gate.journal.reading import Reading

from tests.support.gate_logs import call, line

HOUR = int(time.time()) // 3600 * 3600 - 3600


@pytest.fixture
def log(tmp_path, monkeypatch):
    """With every size a hundredth of the real one, or less."""
    monkeypatch.setattr(store, "DECISIONS", tmp_path)
    monkeypatch.setattr(store, "FIREWALL_LOGS", tmp_path / "firewall")
    monkeypatch.setattr(store, "STATE", tmp_path / "state")
    monkeypatch.setattr(history, "WHOLE_BYTES_AN_HOUR", 10_000)
    monkeypatch.setattr(history, "NAMED_BYTES_A_MINUTE", 500)
    monkeypatch.setattr(keeper, "RESERVED_BYTES", 4096)
    return Log(tmp_path, "alpha")


def write(log, some, size=100_000):
    """As Squid does, while the keeper makes its rounds."""
    some, tending = list(some), keeper.Keeper(log.directory, size, 2)
    for start in range(0, len(some), 500):
        with log.current.open("a") as file:
            file.writelines(some[start : start + 500])
        tending.round()


def everything(log):
    with Reading(log) as reading:
        return list(decisions.parsed(reading.lines()))


def hosts(some):
    return [each.target.removesuffix(":443") for each in decisions.parsed(some)]


def test_the_first_releases_logs_come_oldest_first_and_are_this_sandboxs_alone(log):
    (log.directory / "alpha.log.10.gz").write_bytes(gzip.compress(line("one", at=HOUR).encode()))
    (log.directory / "alpha.log.2.gz").write_bytes(gzip.compress(line("two", at=HOUR).encode()))
    (log.directory / "alpha.log.1").write_text("cut short\n" + line("three", at=HOUR))
    (log.directory / "alpha2.log.1").write_text(line("other", at=HOUR))
    before = everything(log)
    assert [each.target for each in before] == ["one:443", "two:443", "three:443"]
    assert queries.refusals("alpha", 0, 2) == (3, before[1:])
    write(log, [line("four", at=HOUR)], size=1)
    assert (everything(log)[:3], len(log.hours()), len(log.rotated())) == (before, 1, 2)


@pytest.mark.parametrize("decision", ["unlisted_host", "allowed"])
@pytest.mark.parametrize("name", ["same.test", "{}.test"], ids=["repeated", "distinct"])
def test_a_flood_erases_nothing_earlier_is_counted_in_full_and_takes_bounded_room(log, decision, name):
    kinds = ("allowed", "unlisted_host")
    write(log, [*(line(f"early{n}.test", kinds[n % 2], HOUR + n // 10) for n in range(100)), call(200, at=HOUR + 10)])
    earlier = everything(log)
    write(log, (line(name.format(n), decision, HOUR + 10 + n // 100) for n in range(12_000)))
    write(log, [line("later.test", decision, HOUR + 300), *[line("more.test", decision, HOUR + 400)] * 3000])
    found = everything(log)
    assert found[: len(earlier)] == earlier
    assert "later.test:443" in [each.target for each in found]
    assert sum(each.requests for each in found) == 101 + 12_000 + 3001
    assert queries.refusals("alpha", HOUR, 5).total == 50 + (15_001 if decision != "allowed" else 0)
    assert sum(len(gzip.decompress(path.read_bytes())) for path in log.hours()) < 20_000
    assert len(log.rotated()) == 2


def test_a_flood_of_refusals_does_not_hide_what_got_through_meanwhile(log):
    write(log, (line(f"{n}.test", "unlisted_host" if n % 200 else "allowed", HOUR) for n in range(8000)))
    assert [each.target for each in everything(log) if each.allowed] == [f"{n}.test:443" for n in range(0, 8000, 200)]


def test_a_full_disk_loses_no_rotated_log(log, monkeypatch, capsys):
    def full(_descriptor):
        raise OSError(errno.ENOSPC, "No space left on device")

    with monkeypatch.context() as patched:
        patched.setattr(os, "fsync", full)
        write(log, (line(f"{n}.test", at=HOUR) for n in range(5000)))
    assert (len(everything(log)), capsys.readouterr().err.count("No space left")) == (5000, 1)
    keeper.Keeper(log.directory, 100_000, 2).round()
    assert (sum(each.requests for each in everything(log)), len(log.rotated())) == (5000, 2)


def test_a_writer_that_missed_a_rotation_is_told_again(log):
    told = []
    tending = keeper.Keeper(log.directory, 1, 2, lambda: told.append("reopen"))
    with log.current.open("w", buffering=1) as squid:
        for written, expected in ((line("one"), 1), ("", 1), (line("two"), 2), ("", 2)):
            squid.write(written)
            tending.round()
            assert len(told) == expected


def mixed(count):
    pick = random.Random(1).choice
    for n in range(count):
        at = HOUR + n // 4
        calls = [call(200, at=at), call(422, at=at), call(503, "m", "budget_reserved", at), call(500, "m", at=at)]
        yield pick([line("probe.test", at=at), line("a.test", at=at), line("b.test", "allowed", at), pick(calls)])


def test_counting_a_block_agrees_with_reading_it():
    some = list(mixed(400))
    for each in (*some, "".join(some)):
        expected = sum(not one.allowed for one in decisions.parsed(each.splitlines()))
        assert lines.refusals(each.encode()) == expected


@pytest.mark.parametrize("state", ["indexed", "no index", "damaged index", "replaced log"])
@pytest.mark.parametrize("since", [0, HOUR + 1000, HOUR + 1999, HOUR + 2000])
def test_refusals_are_what_reading_every_line_gives(log, state, since):
    run = decisions.ProbeRun(HOUR + 1200, HOUR + 1210, ["probe.test:443"])
    decisions.note_probe_run("alpha", run)
    write(log, mixed(8000), size=400_000)
    if state == "no index":
        log.index_file.unlink()
    elif state == "damaged index":
        log.index_file.write_text('{"format": 1, "files": [')
    elif state == "replaced log":
        log.current.write_text(line("new.test", at=HOUR + 1999) * 4000)
    expected = [each for each in everything(log) if each.time >= since and not each.allowed and not run.explains(each)]
    assert queries.refusals("alpha", since, 5) == (len(expected), expected[-5:])


def test_an_indexed_log_is_counted_without_being_read(log, monkeypatch):
    write(log, (line("a.test", at=HOUR) for _n in range(20_000)), size=10**7)
    counted, count = [], lines.refusals
    monkeypatch.setattr(lines, "refusals", lambda block: counted.append(len(block)) or count(block))
    assert queries.refusals("alpha", 0, 5).total == 20_000
    assert sum(counted) < 3 * index.BLOCK_BYTES


def test_the_last_look_up_of_a_name_is_found_behind_a_flood(log):
    early = [line("a.test", "allowed", HOUR), line("a.test", "internal_address", HOUR)]
    early += [line("b.test", "internal_address", HOUR), line("b.test", "allowed", HOUR)]
    write(log, [*early, *(line(f"{'ab'[n % 2]}.test", at=HOUR) for n in range(5000))])
    assert [queries.led_to_a_private_address("alpha", f"{one}.test") for one in "abc"] == [True, False, False]


def test_following_loses_nothing_to_half_a_line_or_to_rotations(log):
    with Reading(log) as reading:
        assert hosts(reading.lines()) == hosts(reading.new_lines()) == []
        with log.current.open("w", buffering=1) as squid:
            squid.write(line("one") + line("two")[:90])
            assert hosts(reading.new_lines()) == ["one"]
            keeper.rotate(log)
            assert hosts(reading.new_lines()) == []
            squid.write(line("two")[90:])
        log.current.write_text(line("three"))
        keeper.rotate(log)
        log.current.write_text(line("four"))
        assert hosts(reading.new_lines()) == ["two", "three", "four"]
        assert hosts(reading.new_lines()) == []


def test_a_rotation_during_a_reading_neither_drops_nor_repeats_a_line(log):
    write(log, (line(f"{n}.test", at=HOUR) for n in range(4000)))
    before = everything(log)
    with Reading(log) as reading:
        write(log, (line(f"{n}.test", at=HOUR) for n in range(4000)))
        assert list(decisions.parsed(reading.lines()))[: len(before)] == before


def test_reading_takes_constant_memory(log):
    log.current.write_text(line("a" * 200) * 10_000)
    tracemalloc.start()
    with Reading(log) as reading:
        collections.deque(decisions.parsed(reading.lines()), 0)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 10 * index.BLOCK_BYTES < log.current.stat().st_size / 4


def test_a_damaged_file_stops_neither_the_history_nor_the_count(log):
    packed = gzip.compress("".join(line(f"{n}.test", at=HOUR) for n in range(50)).encode())
    (log.directory / "alpha.log.3.gz").write_bytes(packed[:20] + b"\xff" * 20 + packed[40:])
    (log.directory / "alpha.log.2.gz").write_bytes(b"no gzip")
    log.current.write_text(line("whole.test", at=HOUR))
    assert queries.refusals("alpha", 0, 5).total == 1
    write(log, (line(f"{n}.test", at=HOUR) for n in range(5000)))
    assert (queries.refusals("alpha", 0, 5).total, len(log.rotated())) == (5001, 2)


def test_the_history_keeps_ninety_days(log):
    for days in (91, 89, 0, 0):
        write(log, [line(f"{days}.test", at=HOUR - days * 86400)], size=1)
    assert [each.target for each in everything(log)] == ["89.test:443", "0.test:443", "0.test:443"]
