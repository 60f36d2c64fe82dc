"""Small records open with the values that were stored, and are written back as they were."""

import os

import pytest
from ansible_collections.keyless.sandbox.plugins.module_utils._backends.jail import linux, memory
from ansible_collections.keyless.sandbox.plugins.module_utils._backends.workstation import snapshots
from ansible_collections.keyless.sandbox.plugins.module_utils._base import trees
from ansible_collections.keyless.sandbox.plugins.module_utils._gate import brake, edits, store
from ansible_collections.keyless.sandbox.plugins.module_utils._proxy import release
from ansible_collections.keyless.sandbox.plugins.module_utils._sandbox import sources, work
from ansible_collections.keyless.sandbox.plugins.module_utils._systems.bastille import host, provision

from tests.unit.stored import golden

TEMPLATES = {"7473898e6e00632088b6ab55ccdaedd35dc8a5e34342ae2f456e525df55b49e4": "keyless/agent"}
RECORDS = {
    "snapshot.json": (snapshots.FORMAT, {"number": 1, "taken": 1798285579}),
    "ever-writable.json": (sources.FORMAT, {"directories": ["/home/operator/live [1] *", "/srv/shared"]}),
    "stop-mark.json": (brake.FORMAT, {"since": "2026-12-26T11:46:20Z"}),
    "gate-key.json": (store.KEY_FORMAT, {"alias": "default/laptop/alpha", "key": "sk-" + "2" * 48}),
    "gate-manager-key.json": (store.KEY_FORMAT, {"alias": "", "key": "sk-" + "1" * 48}),
    "gate-loaded.json": (edits.FORMAT, {"changed": 1798285580534191023, "written": 1798285580534191023}),
    "bastille-record.json": (host.RECORD_FORMAT, {"name": "alpha", "owner": "keyless", "release": "15.1-RELEASE"}),
    "bastille-image-record.json": (
        host.RECORD_FORMAT,
        {"name": "keyless-image-8d032f3f8a", "owner": "keyless-image", "release": "15.1-RELEASE"},
    ),
    "bastille-receipt.json": (provision.FORMAT, provision.Receipt({"git", "tmux"}, TEMPLATES)),
    "bastille-unfinished.json": (host.JOURNAL_FORMAT, {}),
    "later/jail-linux-receipt.json": (linux.FORMAT, {"agent claude-code", "toolchain node"}),
    "later/jail-memory-kill.json": (memory.FORMAT, memory.Kill(1798286116.0230298, "node", 2300000000, 2 << 30)),
    "later/proxy-release.json": (release.RECEIPT_FORMAT, {}),
}


@pytest.mark.parametrize("name", RECORDS)
def test_a_record(name):
    stored_as, values = RECORDS[name]
    assert golden.opened(stored_as, name) == values
    assert stored_as.text(values) == golden.text(name)


def test_the_first_receipt_of_a_proxy_release_still_marks_it_as_complete():
    assert golden.opened(release.RECEIPT_FORMAT, "proxy-release.json") is not None


@pytest.mark.parametrize(
    ("name", "source", "exclude", "fingerprint", "own_seeds"),
    [
        ("origin.json", "/home/operator/site", (".env*", ".npmrc", "dist/"), "79e61ec3", [".claude.json"]),
        ("origin-without-clone.json", None, (), "", []),
        ("jail-origin.json", "/srv/site", (".env*", "dist/"), "a50f134a", [".claude.json"]),
        ("jail-origin-without-clone.json", None, (), "", [".gemini/settings.json"]),
    ],
)
def test_an_origin(name, source, exclude, fingerprint, own_seeds):
    origin = golden.opened(work.FORMAT, name)
    assert (origin.source, origin.exclude, origin.fingerprint[:8]) == (source, exclude, fingerprint)
    assert list(origin.home_files) == [*own_seeds, ".m2/settings.xml"]
    assert work.FORMAT.text(origin) == work.FORMAT.text(origin.seeded_with(origin.home_files)) == golden.text(name)


def test_a_tree_has_the_fingerprint_that_the_first_release_gave_it(tmp_path):
    """With another, every untouched clone would count as changed."""
    for name in ("b", "é", "a/z", "a/deep/y", "c/x", ".git/index", ".git/HEAD"):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_bytes(name.encode())
        (tmp_path / name).chmod(0o644)
        os.utime(tmp_path / name, (1, 2))
    assert trees.fingerprint(tmp_path) == "b571d4753df3d6cece67b12986549af0a88bd5fa6507e0026dd37690db448f10"
