"""What an operator leaves under the first release, and must find again after running this one's site.yml."""

import contextlib
import json
from pathlib import Path
from typing import NamedTuple

import pytest

from tests.support import first_release
from tests.support.deployment import ANSWER, CHECKOUT, GATE_KEYS, PRICE_OF_A_CALL, changes, eventually, keyless
from tests.support.proxy import call

INVENTORY = Path(__file__).with_name("inventory.yml")
NAMES = ["braked", "edited", "untouched", "worker"]
# Each is run in the workspace.
BEFORE_THE_SNAPSHOT = 'echo early > early.txt; echo early > "$HOME/early"'
AFTER_THE_SNAPSHOT = 'echo late > late.txt; echo more >> index.html; rm gone.txt; echo late > "$HOME/late"'


def report(*words):
    result = keyless(*words, "--json")
    assert result.returncode == 0, result.stdout + result.stderr
    return json.loads(result.stdout)


def succeeds(*words):
    result = keyless(*words)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


def spend(name):
    return report("status", name)[name]["spend"]["used"]


def changed_files(name, snapshot):
    return {(each["part"], each["change"], each["path"]) for each in report("diff", name, snapshot)["changes"]}


class Host:
    """What differs between the back ends."""

    name: str
    #: What `keyless status` calls a sandbox that is ready.
    ready: str

    def play(self, root, playbook, *options, hosts=None, succeeds=True, **variables):
        words = ["-i", INVENTORY, "--limit", hosts or self.name, *options]
        return first_release.play(root, playbook, *words, variables=variables, succeeds=succeeds)

    def site(self, root, **options):
        return self.play(root, "site", "--skip-tags=verify", **options)

    def directory(self, name):
        """Where the host keeps the sandbox's files."""
        raise NotImplementedError

    def work(self, name, script):
        """Runs a script as the agent, and returns its output."""
        raise NotImplementedError

    def chat(self, name):
        """The status and the body of a model call through the gate."""
        raise NotImplementedError

    def reviewing(self, _name):
        return contextlib.nullcontext()

    def keys(self):
        """What the gate holds, and what tells the proxy's own records from new ones."""
        rows = call("/key/list?return_full_object=true&size=100").json["keys"]
        own = (row for row in rows if row["key_alias"].startswith(f"default/{self.name}/"))
        return (
            {path.name: path.read_text() for path in GATE_KEYS.iterdir()},
            {row["key_alias"]: (row["token"], row["created_at"], row["max_budget"]) for row in own},
        )


class Seen(NamedTuple):
    keys: tuple
    snapshots: list
    log: str


def look(host):
    return Seen(host.keys(), report("snapshot", "worker", "--list"), succeeds("log", "worker"))


def use(host):
    host.work("worker", BEFORE_THE_SNAPSHOT)
    succeeds("snapshot", "worker", "before-task")
    host.work("worker", AFTER_THE_SNAPSHOT)
    assert host.chat("worker")[0] == 200
    host.work("edited", "echo work > work.txt")
    host.work("braked", "echo work > work.txt")
    succeeds("stop", "braked")
    eventually(lambda: spend("worker"))


class Upgrade(NamedTuple):
    host: Host
    before: Seen
    after: Seen
    first_run: str
    second_run: str


class Findings:
    """A subclass gives the fixture `upgrade`. No test changes what another one looks at."""

    def test_the_first_run_changes_something_and_the_second_nothing(self, upgrade):
        assert changes(upgrade.first_run) > 0
        assert changes(upgrade.second_run) == 0, upgrade.second_run

    def test_the_keys_are_the_same(self, upgrade):
        assert sorted(upgrade.before.keys[1]) == [f"default/{upgrade.host.name}/{name}" for name in NAMES]
        assert upgrade.after.keys == upgrade.before.keys

    def test_the_snapshots_are_the_same(self, upgrade):
        assert [each["name"] for each in upgrade.before.snapshots] == ["baseline", "before-task"]
        assert upgrade.after.snapshots == upgrade.before.snapshots

    def test_the_log_goes_back_to_before_the_upgrade(self, upgrade):
        assert "POST /v1/chat/completions" in upgrade.before.log
        assert upgrade.after.log == upgrade.before.log

    def test_the_spend_is_kept_and_goes_on(self, upgrade):
        status = report("status", "worker")["worker"]
        assert status["state"] == upgrade.host.ready
        assert status["spend"] == {"used": pytest.approx(PRICE_OF_A_CALL), "limit": 10, "per": None}
        assert ANSWER in upgrade.host.chat("worker")[1]
        eventually(lambda: spend("worker") == pytest.approx(2 * PRICE_OF_A_CALL))

    def test_the_work_is_there_and_goes_back_to_the_old_snapshot(self, upgrade):
        host = upgrade.host
        late = {
            ("workspace", "added", "late.txt"),
            ("workspace", "modified", "index.html"),
            ("workspace", "removed", "gone.txt"),
            ("home", "added", "late"),
        }
        early = {("workspace", "added", "early.txt"), ("home", "added", "early")}
        assert host.work("worker", 'cat early.txt late.txt "$HOME/early" "$HOME/late"') == "early\nlate\n" * 2
        with host.reviewing("worker"):
            assert changed_files("worker", "before-task") == late
            assert changed_files("worker", "baseline") == early | late
            assert "+more\n" in succeeds("export", "worker")
            succeeds("reset", "worker", "before-task", "--yes")
            assert changed_files("worker", "baseline") == early
        script = 'test ! -e late.txt; test ! -e "$HOME/late"; cat early.txt "$HOME/early" index.html gone.txt'
        assert host.work("worker", script) == "early\nearly\nhello\nold\n"

    def test_a_stopped_sandbox_stays_stopped_until_it_is_started(self, upgrade):
        assert report("status", "braked")["braked"]["state"] == "stopped"
        refused = keyless("run", "braked", "--", "true")
        assert (refused.returncode, "`keyless start braked`" in refused.stderr) == (125, True), refused.stderr
        succeeds("start", "braked")
        assert report("status", "braked")["braked"]["state"] == upgrade.host.ready
        assert upgrade.host.work("braked", "cat work.txt") == "work\n"
        assert ANSWER in upgrade.host.chat("braked")[1]

    def test_old_work_is_still_told_from_an_untouched_clone(self, upgrade):
        host = upgrade.host
        assert host.directory("untouched").exists()
        output = host.site(CHECKOUT, succeeds=False, state_of_spares="absent")
        assert "discard: true" in " ".join(output.split())
        assert (host.directory("edited") / "workspace/work.txt").read_text() == "work\n"
        assert not host.directory("untouched").exists()
