"""The order of pfctl calls and file writes, over a stand-in that takes rules in pfctl's own spelling."""

import os
import subprocess
from pathlib import Path

import pytest
from ansible_collections.keyless.sandbox.plugins.module_utils._base import files, roots
from ansible_collections.keyless.sandbox.plugins.module_utils._base.errors import KeylessError
from ansible_collections.keyless.sandbox.plugins.module_utils._systems.pf import anchors, kernel, status, store
from ansible_collections.keyless.sandbox.plugins.module_utils._systems.pf.spec import Anchor

from tests.freebsd.recorded import answer, failure, recorded

BLOCK, PASS = "block drop in quick on e0a_a all\n", "pass in quick on e0a_a inet all no state\n"


class Pf:
    def __init__(self):
        self.rules, self.tables, self.fails = {}, {}, None

    def __call__(self, argv, stdin):
        words = [word for word in argv[1:] if word not in ("-o", "none")]
        if self.fails in words:
            return failure("pfctl: refused\n")
        if words[:2] == ["-a", "*"]:
            inner = "".join(f'anchor "{name[2:]}" all {{\n{text}}}\n' for name, text in self.rules.items())
            return f'anchor "k/*" all {{\n{inner}}}\n' if words[2] == "-sr" else ""
        if words[0] != "-a":
            return "\n".join(self.rules) if words == ["-vsA"] else {"-s": recorded("pfctl -s Running")}.get(words[0])
        name, flag = words[1:3]
        if flag == "-nvf":
            return failure("stdin:2: syntax error\n") if "nonsense" in stdin else stdin
        if flag == "-f":
            loaded = kernel.parse_preview(stdin if words[3] == "-" else Path(words[3]).read_text())
            self.rules[name] = "".join(f"{rule}\n" for rule in loaded.rules)
            self.tables.update(loaded.tables)
        elif flag == "-t" and words[5] == "kill":
            del self.tables[words[3]]
        elif flag == "-t":
            return "\n".join(self.tables[words[3]]) if words[3] in self.tables else recorded("pfctl -t none")
        return None


@pytest.fixture
def pf(monkeypatch, tmp_path):
    for root in ("CONFIG", "STATE", "RUN"):
        monkeypatch.setattr(roots, root, tmp_path / root)
    monkeypatch.setattr(store, "RC_SCRIPT", tmp_path / "rc")
    monkeypatch.setattr(files.Entry, "ids", lambda _: (os.getuid(), os.getgid()))
    stand_in = Pf()
    stand_in.calls = answer(monkeypatch, stand_in)
    return stand_in


def converge(*wanted, **options):
    """The plans, having checked the prediction and the second run."""
    predicted = anchors.converge(wanted, dry_run=True, **options)
    outcome = anchors.converge(wanted, **options)
    assert outcome == predicted
    assert not anchors.converge(wanted, **options).changed
    return outcome.plans


def test_a_dry_run_writes_nothing(pf, tmp_path):
    assert anchors.converge([Anchor("k/a", BLOCK)], dry_run=True).changed
    assert (list(tmp_path.iterdir()), pf.rules) == ([], {})


def test_drift_is_seen_and_mended(pf):
    wanted = Anchor("k/a", BLOCK, {"t": ["10.0.0.1"]}, kill_states=["10.0.0.1"])
    converge(wanted)
    for drift in (lambda: pf.rules.update({"k/a": PASS + BLOCK}), lambda: pf.tables.update(t=("0.0.0.0/0",))):
        assert status.lapses("k/a", kernel.read()) == []
        drift()
        assert "are not those of" in status.lapses("k/a", kernel.read())[0]
        assert converge(wanted)[0].kill == ("10.0.0.1",)
    converge(Anchor("k/a", BLOCK))
    assert (pf.rules, pf.tables) == ({"k/a": BLOCK}, {})
    assert status.lapses("k/none", kernel.read()) == ["no rules are stored for k/none"]


def test_one_bad_anchor_stops_all_before_any_load(pf):
    with pytest.raises(KeylessError, match="k/b: line 1: syntax error in 'nonsense'"):
        anchors.converge([Anchor("k/a", BLOCK), Anchor("k/b", "nonsense")])
    assert (pf.rules, store.names()) == ({}, [])


def test_a_failed_load_keeps_the_file_for_the_next_boot(pf):
    converge(Anchor("k/a", BLOCK))
    pf.fails = "-f"
    with pytest.raises(KeylessError, match="refused"):
        anchors.converge([Anchor("k/a", PASS)])
    assert not anchors.converge([Anchor("k/a", BLOCK)]).changed


def test_connections_that_an_interrupted_run_left_are_ended_by_the_next(pf):
    converge(Anchor("k/a", PASS + BLOCK))
    narrower, pf.fails = Anchor("k/a", BLOCK, kill_states=["10.0.0.1"]), "-k"
    with pytest.raises(KeylessError, match="refused"):
        anchors.converge([narrower])
    pf.fails = None
    assert converge(narrower)[0].kill == ("10.0.0.1",)
    assert converge(Anchor("k/a", PASS + BLOCK, kill_states=["10.0.0.1"]))[0].kill == ()


def test_purge_takes_only_its_owners_anchors(pf):
    converge(Anchor("k/a", BLOCK, owner="me"), Anchor("k/b", BLOCK, owner="you"), Anchor("k/c", BLOCK))
    with pytest.raises(KeylessError, match="belongs to 'you'"):
        anchors.converge([Anchor("k/b", PASS, owner="me")])
    converge(purge_owner="me")
    assert pf.rules == {"k/a": "", "k/b": BLOCK, "k/c": BLOCK}
    converge(Anchor("k/b", state="absent"), Anchor("k/c", state="absent"))
    assert not store.RC_SCRIPT.exists()


def test_an_unchanged_run_takes_five_commands_for_any_number(pf):
    wanted = [Anchor(f"k/a{number}", BLOCK) for number in range(20)]
    converge(*wanted)
    pf.calls.clear()
    anchors.converge(wanted)
    assert len(pf.calls) == 5


def test_a_query_that_complains_and_exits_0_is_an_error(monkeypatch):
    complaint = recorded("pfctl -a keyless/demo -sr")
    answer(monkeypatch, lambda argv, _: recorded("pfctl -s Running") if "Running" in argv else complaint)
    with pytest.raises(KeylessError, match="does not exist"):
        kernel.read()


def test_the_boot_script_loads_each_file_into_its_anchor(pf, monkeypatch):
    converge(Anchor("k/a", BLOCK), Anchor("k/b", BLOCK, owner="me"))
    stand_ins = 'pfctl() { echo "$4 ${6##*/}"; }; load_rc_config() { :; }; run_rc_command() { $start_cmd; }'
    script = store.RC_SCRIPT.read_text().replace(". /etc/rc.subr", stand_ins)
    monkeypatch.undo()
    assert subprocess.check_output(["sh", "-c", script], text=True) == "k/a k+a.conf\nk/b k+b.conf\n"
