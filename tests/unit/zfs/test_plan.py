from dataclasses import replace

import pytest
from ansible_collections.keyless.sandbox.plugins.module_utils._base.errors import KeylessError
from ansible_collections.keyless.sandbox.plugins.module_utils._systems.zfs import snapshots
from ansible_collections.keyless.sandbox.plugins.module_utils._systems.zfs.datasets import Dataset
from ansible_collections.keyless.sandbox.plugins.module_utils._systems.zfs.plan import Observed, Snapshot, plan

from tests.freebsd.recorded import answer, failure, recorded


def pool(*names, holds=None, clones=None, **fields):
    found = {
        name: Dataset(name, createtxg=index, mountpoint=None if "@" in name else f"/{name}")
        for index, name in enumerate(("z", "z/w", *names))
    }
    for name in holds or ():
        found[name] = replace(found[name], userrefs=1)
    for name, clone in (clones or {}).items():
        found[name] = replace(found[name], clones=(clone,))
        found[clone] = replace(found.get(clone, Dataset(clone)), origin=name)
    return Observed(found, {name: frozenset([tag]) for name, tag in (holds or {}).items()}, **fields)


def steps(observed, name="a", **options):
    """The steps, having checked that a second run has none."""
    wanted = [Snapshot("z/w", name, **options)]
    planned, after = plan(wanted, observed)
    assert plan(wanted, after)[0] == []
    return [" ".join(step) for step in planned]


def test_create():
    assert steps(pool("z/w/c", "z/wx")) == ["snapshot z/w@a"]
    assert steps(pool("z/w/c", "z/wx"), recursive=True) == ["snapshot z/w@a z/w/c@a"]
    assert steps(pool("z/w@a", modified=frozenset(["z/w"]))) == []
    with pytest.raises(KeylessError, match="does not exist"):
        plan([Snapshot("z/none", "a")], pool())
    assert plan([Snapshot("z/none", "a", "absent")], pool())[0] == []


def test_holds():
    assert steps(pool(), hold=True) == ["snapshot z/w@a", "hold keyless z/w@a"]
    held = pool("z/w@a", holds={"z/w@a": "keyless"})
    assert steps(held) == []
    assert steps(held, state="absent", hold=False) == ["release keyless z/w@a", "destroy z/w@a"]
    for options in ({}, {"hold": False, "hold_tag": "other"}):
        with pytest.raises(KeylessError, match=r"held \(keyless\)"):
            steps(held, state="absent", **options)


def test_keep_spares_other_series_holds_clones_and_the_named_snapshot():
    names = [f"z/w@{name}" for name in ("manual", "t1", "t2", "t3", "t4", "t5")]
    observed = pool(*names, holds={"z/w@t2": "backup"}, clones={"z/w@t3": "z/c"})
    assert steps(observed, "t6", keep=2, keep_prefix="t") == ["snapshot z/w@t6", "destroy z/w@t1", "destroy z/w@t4"]
    assert steps(observed, "t1", keep=1, keep_prefix="t") == ["destroy z/w@t4"]


def test_rollback_needs_a_difference():
    assert steps(pool("z/w@a"), state="rolled_back") == []
    assert steps(pool("z/w@a", modified=frozenset(["z/w"])), state="rolled_back") == ["rollback z/w@a"]
    with pytest.raises(KeylessError, match="no snapshot z/w/c@a"):
        steps(pool("z/w/c", "z/w@a"), state="rolled_back", recursive=True)


def test_each_loss_needs_its_own_option():
    observed = pool("z/w@a", "z/w@b", clones={"z/w@b": "z/c"})
    with pytest.raises(KeylessError, match="destroy_newer"):
        steps(observed, state="rolled_back", destroy_clones=True)
    with pytest.raises(KeylessError, match="destroy_clones"):
        steps(observed, state="rolled_back", destroy_newer=True)
    both = {"state": "rolled_back", "destroy_newer": True, "destroy_clones": True}
    assert steps(observed, **both) == ["destroy -r z/c", "rollback -r z/w@a"]
    with pytest.raises(KeylessError, match="z/d is a clone of z/c@s"):
        steps(pool("z/w@a", "z/w@b", "z/c@s", clones={"z/w@b": "z/c", "z/c@s": "z/d"}), **both)


def test_a_running_jail_is_not_rolled_back_unasked():
    observed = pool("z/w@a", modified=frozenset(["z/w"]), jails={"/z/w": "alpha"})
    with pytest.raises(KeylessError, match="jail alpha"):
        steps(observed, state="rolled_back")
    assert steps(observed, state="rolled_back", live=True) == ["rollback z/w@a"]


def test_clone():
    assert steps(pool("z/w@a"), clone="z/c", clone_properties={"setuid": "off"}) == ["clone -o setuid=off z/w@a z/c"]
    with pytest.raises(KeylessError, match="not a clone"):
        steps(pool("z/c"), clone="z/c")
    with pytest.raises(KeylessError, match="parent"):
        steps(pool(), clone="z/x/c")


def test_later_items_see_earlier_ones():
    wanted = [Snapshot("z/w", "b", "absent"), Snapshot("z/w", "a", "rolled_back")]
    assert [" ".join(step) for step in plan(wanted, pool("z/w@a", "z/w@b"))[0]] == ["destroy z/w@b", "rollback z/w@a"]


@pytest.mark.parametrize(
    "options",
    [
        *({"name": name} for name in ("a%b", "a,b", "", "bad/name", "a\n")),
        *({"dataset": name} for name in ("-r", "/z/w", "z/w@a", "z/../w")),
        {"keep": 2},
        {"keep": 0, "keep_prefix": ""},
        {"keep": 2, "keep_prefix": "other"},
        {"clone": "tank/c"},
    ],
)
def test_bad_options(options):
    good = {"dataset": "z/w", "name": "with space"}
    assert Snapshot(**good).full_name == "z/w@with space"
    with pytest.raises(KeylessError):
        Snapshot(**{**good, **options})


@pytest.mark.parametrize(
    ("written", "diff", "expected"),
    [
        (0, failure("not asked"), False),
        (12288, "", False),
        (25600, recorded("zfs diff -FH zroot/work@pre-task"), True),
        (25600, failure("Disc quota exceeded"), True),
    ],
)
def test_reading_a_file_is_not_a_modification(monkeypatch, written, diff, expected):
    answer(monkeypatch, lambda *_: diff)
    assert snapshots.is_modified(Dataset("z/w", written=written, mounted=True), pool("z/w@a").datasets) is expected
