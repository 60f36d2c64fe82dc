"""Reading the gate's log."""

import gzip

import pytest
from ansible_collections.keyless.sandbox.plugins.module_utils._cli.verbs import log
from ansible_collections.keyless.sandbox.plugins.module_utils._gate import decisions, store


def line(host, decision="unlisted_host", second=0):
    fields = f"decision={decision} method=CONNECT host={host} port=443 status=403 sent=1 received=1 ms=0"
    return f"time=1970-01-01T00:01:{second:02}Z {fields}\n"


@pytest.fixture
def logs(tmp_path, monkeypatch):
    monkeypatch.setattr(store, "DECISIONS", tmp_path)
    return tmp_path


def targets(found):
    return [each.target.removesuffix(":443") for each in found]


def test_rotated_logs_come_oldest_first_and_are_this_sandboxs_alone(logs):
    (logs / "alpha.log.10.gz").write_bytes(gzip.compress(line("one").encode()))
    (logs / "alpha.log.2.gz").write_bytes(gzip.compress(line("two").encode()))
    (logs / "alpha.log.1").write_text("cut short\n" + line("three"))
    (logs / "alpha2.log.1").write_text(line("other"))
    assert targets(decisions.rotated("alpha")) == ["one", "two", "three"]


def test_following_loses_nothing_to_half_a_line_or_a_rotation(logs):
    tail, path = decisions.Tail("alpha"), logs / "alpha.log"
    assert tail.read() == []
    with path.open("w", buffering=1) as squid:
        squid.write(line("one") + line("two")[:30])
        assert targets(tail.read()) == ["one"]
        path.rename(logs / "alpha.log.1")
        squid.write(line("two")[30:])
    path.write_text(line("three"))
    assert targets(tail.read()) == ["two", "three"]
    assert tail.read() == []
    tail.close()


def test_a_sandboxs_bytes_do_not_reach_the_terminal():
    assert "CONNECT a\\x1bc\\x0a.test:443" in log.as_text(decisions.parse(line("a%1Bc%0A.test")))


def test_only_a_probes_own_targets_in_its_own_time_are_put_down_to_it():
    run = decisions.ProbeRun(60, 65, ["probe.test:443"])
    cases = [line("probe.test", second=1), line("agent.test", second=1), line("probe.test", second=9)]
    assert [run.explains(decisions.parse(each)) for each in cases] == [True, False, False]
