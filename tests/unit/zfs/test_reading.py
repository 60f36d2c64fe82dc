import pytest
from ansible_collections.keyless.sandbox.plugins.module_utils._base.errors import KeylessError
from ansible_collections.keyless.sandbox.plugins.module_utils._base.sizes import parse_size
from ansible_collections.keyless.sandbox.plugins.module_utils._systems.zfs import changes, datasets
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.freebsd.recorded import answer, failure, recorded


def row(name, **cells):
    return "\t".join(str({"name": name, **cells}.get(column, "-")) for column in datasets.COLUMNS) + "\n"


def test_recorded_listings():
    text = recorded("-o name,origin,used,quota,mountpoint").stdout
    found = datasets.parse_list(text, ["name", "origin", "used", "quota", "mountpoint"])
    clone = found["zroot/bastille/jails/agent-vnet-01/root"]
    assert (clone.origin, clone.quota) == ("zroot/bastille/jails/agent-session-02/root@golden", 5 << 30)
    assert [each.snapshot for each in found.values() if each.is_snapshot] == ["golden"]
    columns = ["name", "createtxg", "creation", "used", "userrefs", "clones"]
    [snapshot] = datasets.parse_list(recorded("-s createtxg").stdout, columns).values()
    assert (snapshot.dataset, snapshot.createtxg, snapshot.clones) == ("zroot/work", 360, ())
    assert datasets.parse_holds(recorded("zfs holds").stdout) == {"zroot/work@later": {"keep"}}
    with pytest.raises(KeylessError, match="Unexpected output"):
        datasets.parse_list(text)


def test_only_a_missing_dataset_in_an_imported_pool_is_absent(monkeypatch):
    replies = {"zpool": recorded("zpool list"), "zfs": recorded("zfs list -Hp -o name zroot/none")}
    answer(monkeypatch, lambda argv, _: replies[argv[0]])
    assert datasets.read(["zroot/none"]) == {}
    replies["zfs"] = failure("cannot open 'tank/a': dataset does not exist\n")
    with pytest.raises(KeylessError, match="no ZFS pool 'tank'"):
        datasets.read(["tank/a"])
    for complaint in ("cannot open 'zroot': pool I/O is currently suspended\n", ""):
        replies["zfs"] = failure(complaint)
        with pytest.raises(KeylessError, match="`zfs list` failed"):
            datasets.read(["zroot/none"])


def test_recorded_diff_is_decoded():
    found = changes.parse_diff(recorded("zfs diff -FH zroot/work@pre-task").stdout)
    added = [each.path for each in found if each.change == "added"]
    assert added == ["/data/two words", "/data/café", "/data/line\nbreak", "/data/back\\slash", "/data/link"]
    assert found[2] == changes.Change("renamed", "file", "/data/old", "/data/new")
    assert found[-1].type == "link"
    assert [changes.describe(each)["path"] for each in found[4:6]] == ["/data/café", "/data/line\\x0abreak"]
    assert changes.parse_diff("M\tF\t/data/linked\t(+1)\n") == [changes.Change("modified", "file", "/data/linked")]


@settings(derandomize=True, database=None)
@given(st.binary())
def test_any_name_is_decoded_exactly_and_shown_safely(name):
    escaped = "".join(chr(byte) if 32 < byte < 127 and byte != 92 else f"\\{byte:04o}" for byte in name)
    assert changes.decode_path(escaped).encode("utf-8", "surrogateescape") == name
    assert changes.printable(changes.decode_path(escaped)).isprintable()


def test_sizes():
    assert parse_size("5G", "quota") == int(recorded("zfs set quota=5G").stdout)
    assert [parse_size(text, "x") for text in (100, "1.5 KiB", "2mb")] == [100, 1536, 2 << 20]
    for text in ("five", "-1", "", True, "9999999P"):
        with pytest.raises(KeylessError, match="quota"):
            parse_size(text, "quota")


TREE = row("z/a", mounted="yes", mountpoint="/a") + row("z/a/b", mounted="yes", mountpoint="/a/b")


@pytest.mark.parametrize("busy", [False, True])
def test_a_busy_tree_is_never_handed_to_zfs_destroy(monkeypatch, busy):
    def respond(argv, _):
        if argv[1] == "list":
            return TREE + row("z/a@s")
        return recorded("cd /data && zfs destroy -r") if busy and argv[1:] == ["unmount", "z/a"] else None

    calls = answer(monkeypatch, respond)
    if busy:
        with pytest.raises(KeylessError, match="Nothing was destroyed"):
            datasets.destroy_tree("z/a", patience=0)
    else:
        datasets.destroy_tree("z/a")
    last = "mount z/a/b" if busy else "destroy -r z/a"
    assert [" ".join(call[1:]) for call in calls[1:]] == ["unmount z/a/b", "unmount z/a", last]


@pytest.mark.parametrize("cells", [{"userrefs": 1}, {"clones": "z/ab"}])
def test_a_held_or_cloned_tree_is_not_even_unmounted(monkeypatch, cells):
    calls = answer(monkeypatch, lambda *_: TREE + row("z/a@s", **cells))
    with pytest.raises(KeylessError, match="z/a@s"):
        datasets.destroy_tree("z/a")
    assert len(calls) == 1
