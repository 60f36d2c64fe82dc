"""A linked worktree under rw, as the model of Seatbelt judges its profile."""

from dataclasses import replace
from pathlib import Path

from ansible_collections.keyless.sandbox.plugins.module_utils._backends.seatbelt import confinement
from ansible_collections.keyless.sandbox.plugins.module_utils._backends.workstation import binds
from ansible_collections.keyless.sandbox.plugins.module_utils._backends.workstation.store import Launch, Mac
from ansible_collections.keyless.sandbox.plugins.module_utils._sandbox import sources
from ansible_collections.keyless.sandbox.plugins.module_utils._systems.seatbelt import install

from tests.support.cloning import project
from tests.support.declaration import declared
from tests.support.exporting import sh
from tests.support.sbpl import Profile


def test_it_can_commit_and_change_no_setting(tmp_path, monkeypatch):
    monkeypatch.setattr(sources, "WRITABLE_RECORD", tmp_path / "record.json")
    top = project(tmp_path).parent
    sh(top, "git clone -q --bare project bare; cd bare; git worktree add -q ../next; git worktree add -q ../other")
    sandbox = declared(workspace={"src": f"{top}/next", "mode": "rw"})
    shared = [replace(each, dest=each.src) for each in sources.survey([sandbox]).shared(sandbox, "")]
    mac, path = Mac("seatbelt", (21002, 21003), f"{top}/next", "/tools"), Path("/profile.sb")
    launch = Launch(sandbox, (900, 900), (), {}, binds.of("alpha", "/home", None, shared), {}, mac)
    profile = Profile(install.prepare({path: confinement.seatbelt_policy(launch, mac)}).profiles[path].text)
    allowed = ["next/index.html", "bare/objects/pack/new", "bare/refs/heads/next", "bare/worktrees/next/index"]
    refused = ["next/.git", "bare/config", "bare/hooks/a", "bare/worktrees/next/commondir", "bare/worktrees/other/HEAD"]
    seen = f"/private{top}" if top.parts[1] in ("tmp", "var") else top
    assert [name for name in allowed + refused if profile.allows("file-write-data", path=f"{seen}/{name}")] == allowed
