"""The simulated host's commands answer as FreeBSD's did."""

import json
import re
import shlex

import pytest

from tests.freebsd.recorded import ENTRIES, recorded
from tests.support.freebsd import commands, state

# Runs of the transcript that begin on a fresh host, by line from 0. Those left out use what the roles do not.
REPLAYS = {
    "zfs": [1, 2, 3, 4, 6, 7, 10, 11, 12, 13, 14, 19, 21, 23, 26, 37],
    "clones": range(177, 188),
    "pf": [52, 53, 54, 55, 72, 73, 75, 78, 80, 86, 87, 89, 95],
    "rctl": [124, 125, 126, 127, 134, 135, 136, 137],
    "others": [101, 105, 113, 116, 144, 148, 151],
}


@pytest.fixture(autouse=True)
def fresh_host(tmp_path, monkeypatch):
    monkeypatch.setenv("SIMULATED_ROOT", str(tmp_path))


def answer(command, stdin=""):
    results = [commands.call(shlex.split(part), lambda: stdin) for part in command.split("; ")]
    return results[-1][0], *("".join(result[stream] for result in results) for stream in (1, 2))


def timeless(text):
    return re.sub(r"\t\d+\t\d{10}\t", "\tTXG\tTIME\t", text)


@pytest.mark.parametrize("lines", REPLAYS.values(), ids=REPLAYS)
def test_replay(lines):
    for entry in (ENTRIES[line] for line in lines):
        status, output, errors = answer(entry.command, entry.stdin)
        assert (status, timeless(output), errors) == (entry.rc, timeless(entry.stdout), entry.stderr), entry.command


def test_pf_listings():
    answer("pfctl -f -; pfctl -e", 'anchor "keyless/*"\n')
    answer("pfctl -a keyless/demo -f -", recorded("pfctl -a keyless/demo -f -").stdin)
    for command in ("pfctl -s Running", "pfctl -e"):
        assert answer(command) == (recorded(command).rc, recorded(command).stdout, recorded(command).stderr)
    for command in ("pfctl -a '*' -sr", "pfctl -vsA", "pfctl -vsI"):
        _status, output, errors = answer(command)
        assert len(output.splitlines()) > 1
        assert set(output.splitlines()) <= set(recorded(command).stdout.replace(" (skip)", "").splitlines())
        assert errors == recorded(command).stderr


def test_a_jails_life_and_link():
    name = "agent-vnet-02"
    conf = f"/usr/local/bastille/jails/{name}/jail.conf"
    state.place(conf).parent.mkdir(parents=True)
    state.place(conf).write_text(f"{name} {{\n  path = /usr/local/bastille/jails/{name}/root;\n}}\n")
    answer(f"jail -f {conf} -c {name}")
    assert answer(f"jail -f {conf} -c {name}")[2] == recorded("-c agent-vnet-01").stderr.replace("-01", "-02")
    [ours] = json.loads(answer("jls --libxo json jid name path")[1])["jail-information"]["jail"]
    real = json.loads(recorded("jls --libxo json jid name").stdout)["jail-information"]["jail"][-1]
    assert {**ours, "jid": real["jid"]}.items() <= real.items()
    assert answer(f"jail -f {conf} -r {name}")[1] == recorded(f"-r {name}").stdout
    answer("ifconfig epair create; ifconfig epair0a name epair31a; ifconfig epair31a inet 10.20.31.0/31")
    assert set(answer("ifconfig epair31a")[1].splitlines()) < set(recorded("ifconfig epair31a").stdout.splitlines())
    assert recorded("route -n get default").stdout.startswith(answer("route -n get default")[1])


def test_the_mount_table():
    answer("zfs create -o mountpoint=/usr/local/bastille zroot/bastille; zfs create zroot/bastille/jails")
    answer("zfs create zroot/bastille/jails/agent-vnet-01")
    assert answer("mount -p")[1].splitlines()[-1] == recorded("mount -p").stdout.splitlines()[0]
