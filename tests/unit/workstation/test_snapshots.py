"""A workstation's snapshots, beginning with those that the first release left."""

import os
from types import SimpleNamespace

import pytest
from ansible_collections.keyless.sandbox.plugins.module_utils._backends.workstation import snapshots, store, work
from ansible_collections.keyless.sandbox.plugins.module_utils._base import files, roots, system
from ansible_collections.keyless.sandbox.plugins.module_utils._base.errors import KeylessError
from ansible_collections.keyless.sandbox.plugins.module_utils._model.sandbox import Confinement, Workspace
from ansible_collections.keyless.sandbox.plugins.module_utils._sandbox import resets, sources

ME = os.getuid(), os.getgid()
FIRST_RELEASE = {
    "snapshots/baseline/snapshot.json": '{"format": 1, "number": 0, "taken": 1}',
    "snapshots/baseline/workspace/file": "cloned",
    "snapshots/old/snapshot.json": '{"format": 1, "number": 1, "taken": 2}',
    **{f"{top}workspace/file": "edited" for top in ("", "snapshots/old/")},
    **{f"{top}home/note": "noted" for top in ("", "snapshots/old/")},
}


@pytest.fixture(params=["linux", "macos"])
def launch(request, monkeypatch, tmp_path):
    monkeypatch.setattr(system, "NAME", request.param)
    monkeypatch.setattr(store, "WORK", tmp_path.resolve() / "work")
    monkeypatch.setattr(store.SETTINGS, "root", tmp_path)
    monkeypatch.setattr(roots, "RUN", tmp_path / "run")
    monkeypatch.setattr(resets, "DIRECTORY", tmp_path / "lasting")
    monkeypatch.setattr(resets, "_UNTIL_REBOOT", tmp_path / "passing")
    monkeypatch.setattr(work.sessions, "DIRECTORY", tmp_path / "sessions")
    monkeypatch.setattr(files, "unlock", lambda _tree: None)
    monkeypatch.setattr(files.Entry, "ids", lambda _entry: ME)
    monkeypatch.setattr(sources, "clone_source", lambda sandbox: sandbox.workspace.src)
    for name, text in FIRST_RELEASE.items():
        (store.WORK / "alpha" / name).parent.mkdir(parents=True, exist_ok=True)
        (store.WORK / "alpha" / name).write_text(text)
        os.utime(store.WORK / "alpha" / name, (1, 1))
    sandbox = Confinement("alpha", workspace=Workspace(str(tmp_path.resolve() / "source")))
    return SimpleNamespace(name="alpha", owner=ME, sandbox=sandbox)


def found():
    texts = [path.read_text() for top in snapshots.parts("alpha").values() for path in top.iterdir()]
    return texts, [each.name for each in snapshots.listing("alpha")]


def test_old_snapshots_are_built_on_and_gone_back_to(launch):
    (store.workspace("alpha") / "file").write_text("latest")
    snapshots.take("alpha", "new")
    is_shared = (snapshots.saved("alpha", "new") / "home/note").samefile(snapshots.saved("alpha", "old") / "home/note")
    assert is_shared == (system.NAME == "linux")
    work.reset(launch, "old", False, pytest.fail)
    assert found() == (["edited", "noted"], ["baseline", "old"])
    work.reset(launch, "baseline", False, pytest.fail)
    assert found() == (["cloned"], ["baseline"])
    snapshots.take("alpha", "next")
    assert found() == (["cloned"], ["baseline", "next"])


def test_a_refresh_changes_nothing_until_the_source_is_copied(launch, tmp_path):
    with pytest.raises(KeylessError, match="source cannot be opened"):
        work.reset(launch, "baseline", True, pytest.fail)
    assert (found(), resets.unfinished("alpha")) == ((["edited", "noted"], ["baseline", "old"]), None)
    (tmp_path / "source").mkdir()
    (tmp_path / "source/file").write_text("newer")
    work.reset(launch, "baseline", True, pytest.fail)
    assert found() == (["newer"], ["baseline"])
    assert not work.of("alpha").workspace_changed()
    assert (store.workspace("alpha") / "file").stat().st_nlink == 1
